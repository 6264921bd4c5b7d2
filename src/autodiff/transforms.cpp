#include <gradfuse/transforms.h>

#include "autodiff/linearization.h"
#include "autodiff/tape/tape.h"
#include "core/cell.h"
#include "core/tree.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/deferred_recording.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

/// Gives a source a new id, so that this derivative is not confused with an enclosing one that
/// watches the same tensor. A variable needs none, since each read of it has its own.
tree::Leaf with_fresh_id(const tree::Leaf& leaf) {
  if (leaf.variable() && !cell_of(*leaf.variable()).holder) return leaf;
  Tensor value = leaf.tensor() ? apply(Prim::Alias, std::span(leaf.tensor(), 1))
                               : apply(Prim::Alias, {leaf.value()});
  if (leaf.variable() && cell_of(*leaf.variable()).read_only)
    return make_substitute(leaf.variable()->trainable(), value);
  return value;
}

Tensors gradient_of(const tree::Leaf& value, std::span<const tree::Leaf> sources, WriteTrees names,
                    Tape& tape, DeferredRecording& deferred) {
  const auto sweep = [&] {
    deferred.end();
    tape.require_no_gaps({value.tensor(), 1});
    return values_of({tape.gradient({&value, 1}, sources, names, {.allow_unused = true}), {}});
  };
  const auto is_tensor = [](const tree::Leaf& leaf) { return leaf.tensor() != nullptr; };
  if (!deferred.is_untouched() || !tape.recording().hidden_uses.empty() ||
      !std::ranges::all_of(sources, is_tensor))
    return sweep();
  const auto write_key = [&](MemoKey& key) {
    key.add_name("grad");
    key.add(int64_t{deferred.begin()});
    add_tensor(key, *value.tensor());
    for (const tree::Leaf& source : sources) add_tensor(key, *source.tensor());
  };
  return memoized(write_key, sweep);
}

}  // namespace

ValueAndGradient differentiate(WriteTrees inputs, FunctionRef<Tensor(const tree::Flat&)> body,
                               Location where) {
  tree::Flat flat = flatten_written(inputs);
  // A model may count things in integer variables, whose gradients are zeros. A floating-point
  // placeholder takes their place among the sources, so that they pass the check of dtypes.
  const auto counts = [](const tree::Leaf& leaf) {
    return leaf.variable() && !is_inexact(type_of_leaf(leaf).dtype);
  };
  std::vector<tree::Leaf> sources = flat.leaves;
  {
    const OpScope op("grad", where);
    for (tree::Leaf& source : sources) {
      if (counts(source)) source = constant({float32}, false);
    }
    require_floating_sources(sources, inputs);
    for (size_t i = 0; i < sources.size(); ++i) {
      sources[i] = with_fresh_id(sources[i]);
      if (!counts(flat.leaves[i])) flat.leaves[i] = sources[i];
    }
  }
  const TransformTape tape;
  // Other threads can read a variable, so the tape has to watch it from the start.
  const auto watch = [&](bool variables) {
    for (const tree::Leaf& source : sources) {
      if ((source.variable() && !cell_of(*source.variable()).holder) == variables)
        tape->watch(source);
    }
  };
  watch(true);
  const auto watch_tensors = [&] { watch(false); };
  DeferredRecording deferred(*tape.get(), watch_tensors);
  const tree::Leaf value = body(flat);

  const OpScope op("grad", where);
  if (const TensorType& type = type_of_leaf(value);
      type.rank() != 0 || !is_floating_point(type.dtype)) {
    fail<AutodiffError>("the function must return a floating-point scalar, but returned {}", type);
  }
  Tensors found = gradient_of(value, sources, inputs, *tape.get(), deferred);
  for (size_t i = 0; i < found.size(); ++i) {
    if (counts(flat.leaves[i])) found[i] = constant(type_of_leaf(flat.leaves[i]), false);
    flat.leaves[i] = std::move(found[i]);
  }
  return {value.value(), std::move(flat)};
}

Linearization::Linearization(const char* name, const NamedTree& inputs, TreeFunction function,
                             Location where)
    : inputs_(inputs) {
  const TransformTape tape;
  tape_ = tape.get();
  for (size_t i = 0; i < inputs_.flat.leaves.size(); ++i) {
    const OpScope op(name, where);
    tree::Leaf& leaf = inputs_.flat.leaves[i];
    if (!is_inexact(type_of_leaf(leaf).dtype))
      fail<AutodiffError>("{} must be floating-point, but got {}", name_in("input", inputs, i),
                          type_of_leaf(leaf));
    tape_->watch(leaf = with_fresh_id(leaf));
  }
  outputs_ = function(inputs_.flat);
  targets_ = values_of(outputs_.flat);
  const OpScope op(name, where);
  tape_->require_no_gaps(targets_);
  outputs_.flat = with_leaves(outputs_.flat, targets_);
}

Pullback::Pullback(const NamedTree& inputs, TreeFunction function, Location where)
    : linearization_(std::make_shared<const Linearization>("vjp", inputs, function, where)) {}

const tree::Flat& Pullback::outputs() const { return linearization_->outputs().flat; }

tree::Flat Pullback::operator()(const NamedTree& cotangent, Location where) const {
  const OpScope op("vjp", where);
  const Tensors seeds =
      matching_leaves(cotangent, "cotangent", linearization_->outputs(), "the result");
  return with_leaves(linearization_->inputs().flat, linearization_->pull_back(seeds));
}

std::pair<tree::Flat, tree::Flat> value_and_tangent(const NamedTree& inputs,
                                                    const NamedTree& tangent, TreeFunction function,
                                                    Location where) {
  const Tensors tangents = [&] {
    const OpScope op("jvp", where);
    return matching_leaves(tangent, "tangent", inputs, "the input");
  }();
  const Linearization linear("jvp", inputs, function, where);
  const OpScope op("jvp", where);
  return {linear.outputs().flat, with_leaves(linear.outputs().flat, linear.push_forward(tangents))};
}

}  // namespace gradfuse::detail
