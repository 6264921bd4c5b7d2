#pragma once

#include <gradfuse/detail/function_ref.h>

#include <initializer_list>
#include <span>

#include "runtime/dispatch/region.h"

/// Applies one primitive, and is what every operation ends in. It adds a node to this thread's
/// capture, or else computes the result, and then tells the recorders.
namespace gradfuse::detail {

Tensor apply(Prim prim, std::span<const Tensor> operands, const Attributes& attributes = {});

inline Tensor apply(Prim prim, std::initializer_list<Tensor> operands,
                    const Attributes& attributes = {}) {
  return apply(prim, std::span(operands), attributes);
}

/// The same for a primitive with several results.
Tensors apply_several(Prim prim, std::span<const Tensor> operands,
                      const Attributes& attributes = {});

/// Applies a region as one operation. `sizes` has a value for each of its symbols. There must be no
/// donations if anything records or observes the call.
Tensors call(const RegionPointer& region, std::span<const Tensor> inputs, const Shape& sizes,
             Donations donations = {});

/// The value of each node of `graph`, found by applying them in turn. `known` gives the values of
/// the inputs and of any other nodes, and is undefined for the rest. It begins at `first`.
std::vector<Tensor> replay(const Graph& graph, std::vector<Tensor> known, NodeId first = 0);

}  // namespace gradfuse::detail
