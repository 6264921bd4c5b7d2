#include "runtime/variables.h"

#include <gradfuse/tree.h>

#include <exception>
#include <unordered_map>

#include "core/cell.h"
#include "runtime/apply.h"
#include "runtime/capture.h"
#include "runtime/recorder.h"
#include "runtime/values.h"

namespace gradfuse {
namespace detail {
namespace {

constinit thread_local Journal* innermost_journal = nullptr;

Variable new_variable(const Operand& value, const VariableOptions& options) {
  const OpScope op("Variable", value);
  if (current_capture()) {
    fail<compiler::GraphCaptureError>(
        "a compiled function cannot make a variable, since its body runs only once. Make it "
        "outside, and pass it or close over it");
  }
  return make_variable(apply(Prim::Detach, {value.tensor()}), options);
}

}  // namespace

Tensor read_variable(const Variable& variable) {
  Capture* capture = current_capture();
  if (!capture) {
    Enclosure::note(Use::Read, variable.id());
    Journal::touch(variable);
  }
  return announce_read(variable, capture ? capture->read(variable) : load(real_cell(variable)));
}

Tensor announce_read(const Variable& variable, Tensor value) {
  if (cell_of(variable).holder) return value;
  if (cell_of(variable).is_token)
    return current_capture() ? value : make_constant({int64}, assignment_time());
  bool renamed = false;
  const auto rename = [&] {
    if (std::exchange(renamed, true)) return;
    Capture* capture = current_capture();
    value = capture ? capture->add(Prim::Alias, {&value, 1}, {}) : make_alias(value);
    Access::state(value)->source = {variable.id(), variable.trainable()};
  };
  if (this_context().sink && !current_capture()) rename();
  for_each_recorder([&](Recorder& recorder) {
    rename();
    recorder.record_read(variable, value);
  });
  return value;
}

Journal::Journal(Undo undo)
    : outer_(std::exchange(innermost_journal, this)),
      outermost_(outer_ ? outer_->outermost_ : this),
      exceptions_(std::uncaught_exceptions()),
      undo_(undo) {}

Journal::~Journal() {
  innermost_journal = outer_;
  if (undo_ == Undo::Always || std::uncaught_exceptions() != exceptions_) {
    for (auto& [id, first] : first_values_)
      exchange(real_cell(first.first), std::move(first.second));
  }
  for (const Variable& variable : held_) let_go(real_cell(variable));
}

void Journal::start_holding() {
  if (innermost_journal) innermost_journal->outermost_->holds_ = true;
}

void Journal::touch(const Variable& variable) {
  if (!innermost_journal || !innermost_journal->outermost_->holds_) return;
  if (cell_of(variable).holder) return;  // Keeping it would keep each gradient of a long call.
  std::vector<Variable>& held = innermost_journal->outermost_->held_;
  held.push_back(variable);  // It may raise, so it comes first.
  if (!hold(real_cell(variable))) held.pop_back();
}

bool Journal::is_open() { return innermost_journal != nullptr; }

void Journal::note(const Variable& variable, const Tensor& before) {
  for (Journal* journal = innermost_journal; journal; journal = journal->outer_) {
    journal->first_values_.try_emplace(variable.id(), variable, before);
  }
}

std::vector<tree::Leaf> clone_leaves(std::span<const tree::Leaf> leaves) {
  const OpScope op("clone", Location());
  std::vector<tree::Leaf> clones(leaves.begin(), leaves.end());
  std::unordered_map<uint64_t, Variable> made;
  for (tree::Leaf& leaf : clones) {
    const Variable* variable = leaf.variable();
    if (!variable) continue;
    if (!made.contains(variable->id())) {
      made.emplace(variable->id(), cell_of(*variable).holder
                                       ? make_holder(variable->value())
                                       : Variable(*variable, {.trainable = variable->trainable()}));
    }
    leaf = made.at(variable->id());
  }
  return clones;
}

}  // namespace detail

using namespace detail;

Variable::Variable(const Operand& value, const VariableOptions& options)
    : Variable(new_variable(value, options)) {}

Tensor Variable::value() const { return read_variable(*this); }

void Variable::assign(const Operand& value) const {
  const OpScope op("assign", value);
  const TensorType& type = cell_of(*this).type;
  if (cell_of(*this).read_only) {
    fail(
        "this variable ({}) holds only the value of a carry, a slice or the argument of a mapped, "
        "custom or opaque function, so an assignment would be lost. Return the new value, or close "
        "over the variable",
        type);
  }
  const Number* number = std::get_if<Number>(&Access::state(value).value);
  Tensor tensor = number ? number_as_tensor(*number, type.dtype) : value.tensor();
  if (tensor.dtype() != type.dtype) {
    fail<DTypeError>("needs the variable's dtype, {}, but got {}", type, type_of(tensor));
  }
  if (tensor.shape() != type.shape) {
    fail<ShapeError>("needs the variable's shape, {}, but got {}", type, type_of(tensor));
  }
  tensor = apply(Prim::Detach, {with_shape(tensor, type.shape)});
  if (Capture* capture = current_capture()) {
    capture->assign(*this, tensor);
  } else {
    Enclosure::note(Use::Assign, id());
    Journal::touch(*this);
    Journal::note(*this, exchange(real_cell(*this), tensor));
  }
}

bool Variable::trainable() const { return cell_of(*this).trainable; }

uint64_t Variable::id() const { return cell_of(*this).id; }

DType Variable::dtype() const { return cell_of(*this).type.dtype; }

const Shape& Variable::shape() const { return cell_of(*this).type.shape; }

Dim Variable::size(int64_t dim, Location where) const {
  const OpScope op("size", where);
  return size_at(cell_of(*this).type, dim);
}

Dim Variable::numel() const { return cell_of(*this).type.numel(); }

}  // namespace gradfuse
