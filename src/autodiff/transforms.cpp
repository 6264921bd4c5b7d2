#include <gradfuse/transforms.h>

#include "autodiff/tape.h"
#include "core/cell.h"
#include "core/tree.h"
#include "runtime/apply.h"

namespace gradfuse::detail {
namespace {

/// Detaches a tape however its scope is left.
struct OpenTape {
  OpenTape() { tape->transform_id = fresh_id(); }
  OpenTape(const OpenTape&) = delete;
  OpenTape& operator=(const OpenTape&) = delete;
  ~OpenTape() { detach_recorder(*tape); }

  std::shared_ptr<Tape> tape = Tape::open({.watch_variables = false});
};

/// A new id keeps this derivative apart from any that is being taken around it. Each read of a
/// variable has one already.
tree::Leaf with_fresh_id(const tree::Leaf& leaf) {
  if (leaf.variable() && !cell_of(*leaf.variable()).holder) return leaf;
  return apply(Prim::Alias, {leaf.value()});
}

}  // namespace

ValueAndGradient differentiate(WriteTrees inputs, FunctionRef<Tensor(const tree::Flat&)> body,
                               Location where) {
  tree::Flat flat = flatten_written(inputs);
  const OpenTape open;
  {
    const OpScope op("grad", where);
    require_floating_sources(flat.leaves, inputs);
    for (tree::Leaf& leaf : flat.leaves) open.tape->watch(leaf = with_fresh_id(leaf));
  }
  const tree::Leaf value = body(flat);

  const OpScope op("grad", where);
  if (const TensorType& type = type_of_leaf(value);
      type.rank() != 0 || !is_floating_point(type.dtype)) {
    fail<AutodiffError>("the function must return a floating-point scalar, but returned {}", type);
  }
  flat.leaves = open.tape->gradient({&value, 1}, flat.leaves, inputs, {.allow_unused = true});
  return {value.value(), std::move(flat)};
}

}  // namespace gradfuse::detail
