#include "runtime/variables.h"

#include <gradfuse/tree.h>

#include <exception>
#include <unordered_map>

#include "core/cell.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/recorder.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {
namespace detail {
namespace {

Variable new_variable(const Operand& value, const VariableOptions& options) {
  const OpScope op("Variable", value);
  if (current_capture()) {
    fail<compiler::GraphCaptureError>(
        "a compiled function cannot make a variable, since its body runs on tracers. Make it "
        "outside, and pass it or close over it");
  }
  return make_variable(apply(Prim::Detach, {value.tensor()}), options);
}

/// What the variable holds once `value` is assigned to it.
Tensor checked_value(const Variable& variable, const Operand& value) {
  const TensorType& type = cell_of(variable).type;
  if (cell_of(variable).read_only) {
    fail(
        "this variable ({}) holds only the value of a carry, a slice or the argument of a mapped, "
        "custom or opaque function, so an assignment would be lost. Return the new value, or close "
        "over the variable",
        type);
  }
  const Tensor tensor = value_to_assign(value, type.dtype);
  if (tensor.dtype() != type.dtype) {
    fail<DTypeError>("needs the variable's dtype, {}, but got {}", type, type_of(tensor));
  }
  if (tensor.shape() != type.shape) {
    fail<ShapeError>("needs the variable's shape, {}, but got {}", type, type_of(tensor));
  }
  return apply(Prim::Detach, {with_shape(tensor, type.shape)});
}

void note_eager_use(Use use, const Variable& variable) {
  UseScope::note(use, variable.id());
  UndoLog::touch(variable);
}

}  // namespace

Tensor read_variable(const Variable& variable) {
  Capture* capture = current_capture();
  if (!capture) note_eager_use(Use::Read, variable);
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
  if (!current_capture()) {
    const uint64_t elsewhere = tapes_watching_elsewhere(variable);
    // An assignment detaches, so a read must also drop the marks that a compiled call has left.
    if (this_context().sink || elsewhere != 0 || state_of(value).tapes.any()) rename();
    if (elsewhere != 0) mark_unseen(value, elsewhere);
  }
  for_each_recorder([&](Recorder& recorder) {
    rename();
    recorder.record_read(variable, value);
  });
  return value;
}

UndoLog::UndoLog(Undo undo)
    : outer_(std::exchange(thread_state.undo_log, this)),
      outermost_(outer_ ? outer_->outermost_ : this),
      exceptions_(std::uncaught_exceptions()),
      undo_(undo) {}

UndoLog::~UndoLog() {
  thread_state.undo_log = outer_;
  if (undo_ == Undo::Always || std::uncaught_exceptions() != exceptions_) {
    for (auto& [id, first] : first_values_)
      exchange(real_cell(first.first), std::move(first.second));
  }
  for (const Variable& variable : held_) let_go(real_cell(variable));
}

void UndoLog::start_holding() {
  if (thread_state.undo_log) thread_state.undo_log->outermost_->holds_ = true;
}

void UndoLog::touch(const Variable& variable) {
  if (!thread_state.undo_log || !thread_state.undo_log->outermost_->holds_) return;
  if (cell_of(variable).holder) return;  // Keeping it would keep each gradient of a long call.
  std::vector<Variable>& held = thread_state.undo_log->outermost_->held_;
  held.push_back(variable);  // It may raise, so it comes first.
  if (!hold(real_cell(variable))) held.pop_back();
}

bool UndoLog::is_open() { return thread_state.undo_log != nullptr; }

void UndoLog::note(const Variable& variable, const Tensor& before) {
  for (UndoLog* undo_log = thread_state.undo_log; undo_log; undo_log = undo_log->outer_) {
    undo_log->first_values_.try_emplace(variable.id(), variable, before);
  }
}

std::vector<Tensor> values_at_once(std::span<const tree::Leaf> leaves) {
  const bool captures = current_capture() != nullptr;
  std::vector<Cell*> cells;
  for (const tree::Leaf& leaf : leaves) {
    if (captures || !leaf.variable()) continue;
    note_eager_use(Use::Read, *leaf.variable());
    cells.push_back(&real_cell(*leaf.variable()));
  }
  Tensors read;
  const Transaction transaction(cells, {}, read);
  std::vector<Tensor> values;
  values.reserve(leaves.size());
  for (const Tensor* next = read.begin(); const tree::Leaf& leaf : leaves) {
    values.push_back(captures || !leaf.variable() ? leaf.value()
                                                  : announce_read(*leaf.variable(), *next++));
  }
  return values;
}

void assign_at_once(std::span<const std::pair<Variable, Tensor>> updates) {
  const OpScope op("assign", Location());
  Tensors values;
  for (const auto& [variable, value] : updates) values.push_back(checked_value(variable, value));
  if (Capture* capture = current_capture()) {
    for (size_t i = 0; i < updates.size(); ++i) capture->assign(updates[i].first, values[i]);
    return;
  }
  std::vector<Cell*> cells;
  for (const auto& [variable, value] : updates) {
    note_eager_use(Use::Assign, variable);
    cells.push_back(&real_cell(variable));
  }
  Tensors none;
  Transaction({}, cells, none).commit(values);
  for (size_t i = 0; i < updates.size(); ++i) UndoLog::note(updates[i].first, values[i]);
}

// Delegating to the default constructor makes the destructor run if this one throws, which releases
// the variables that are held by then.
VariableLock::VariableLock(std::span<const Variable> variables) : VariableLock() {
  if (current_capture()) return;  // The compiled call as a whole will be one transaction.
  held_.reserve(variables.size());
  for (const Variable& variable : variables) {
    UndoLog::touch(variable);
    if (hold(real_cell(variable))) held_.push_back(variable);
  }
}

void VariableLock::hide() const {
  for (const Variable& variable : held_) detail::hide(real_cell(variable));
}

VariableLock::~VariableLock() {
  for (const Variable& variable : held_) let_go(real_cell(variable));
}

std::vector<tree::Leaf> clone_leaves(std::span<const tree::Leaf> leaves) {
  const OpScope op("clone", Location());
  const std::vector<Tensor> values = values_at_once(leaves);
  std::vector<tree::Leaf> clones(leaves.begin(), leaves.end());
  std::unordered_map<uint64_t, Variable> made;
  for (size_t i = 0; i < clones.size(); ++i) {
    const Variable* variable = leaves[i].variable();
    if (!variable) continue;
    if (!made.contains(variable->id())) {
      made.emplace(variable->id(), cell_of(*variable).holder
                                       ? make_holder(values[i])
                                       : Variable(values[i], {.trainable = variable->trainable()}));
    }
    clones[i] = made.at(variable->id());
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
  const Tensor tensor = checked_value(*this, value);
  if (Capture* capture = current_capture()) {
    capture->assign(*this, tensor);
  } else {
    note_eager_use(Use::Assign, *this);
    UndoLog::note(*this, exchange(real_cell(*this), tensor));
  }
}

void Variable::set_trainable(bool trainable) const {
  const OpScope op("set_trainable", Location());
  Cell& cell = cell_of(*this);
  if (trainable && !is_inexact(cell.type.dtype))
    fail<DTypeError>("needs a floating-point or complex variable, but got {}", cell.type);
  if (current_capture() || cell.read_only)
    fail("a compiled or transformed function cannot change what is trainable. Do that outside it");
  cell.trainable = trainable;
}

bool Variable::trainable() const { return cell_of(*this).trainable; }

uint64_t Variable::id() const { return cell_of(*this).id; }

DType Variable::dtype() const { return cell_of(*this).type.dtype; }

Device Variable::device() const { return cell_of(*this).type.device; }

const Shape& Variable::shape() const { return cell_of(*this).type.shape; }

Dim Variable::size(int64_t dim, Location where) const {
  const OpScope op("size", where);
  return size_at(cell_of(*this).type, dim);
}

Dim Variable::numel() const { return cell_of(*this).type.numel(); }

}  // namespace gradfuse
