#include "autodiff/batching.h"

#include <gradfuse/elementwise.h>
#include <gradfuse/indexing.h>
#include <gradfuse/reductions.h>
#include <gradfuse/shape.h>

#include <algorithm>
#include <map>

#include "ir/passes.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/apply.h"
#include "runtime/trace.h"
#include "runtime/values.h"

namespace gradfuse::detail {
namespace {

Shape with_first(const Dim& size, Shape shape) {
  shape.insert_at(0, size);
  return shape;
}

/// The first two axes as one.
Tensor merged(const Tensor& x) { return flatten(x, 0, 1); }

Tensor split_first(const Tensor& x, const Dim& outer, const Dim& inner) {
  Shape shape = with_first(outer, x.shape());
  shape[1] = inner;
  return with_shape(x, shape);
}

/// With one matrix on one side, the lanes are more rows of the other.
Tensor contract(const Batch& in, const Dim& size) {
  const bool left = in.mapped[0];
  const Tensor& shared = in.values[left ? 1 : 0];
  if ((left && in.mapped[1]) || shared.dim() != 2) return apply(Prim::Contract, in.widened(size));
  const Tensor rows = left ? in.values[0] : transposed(in.values[1]);
  const Tensor product =
      split_first(apply(Prim::Contract, {merged(rows), left ? shared : transposed(shared)}), size,
                  rows.size(1));
  return left ? product : transposed(product);
}

/// The lanes are more images if they share the weights, or else more groups.
Tensor convolve(const Batch& in, const Attributes& attributes, const Dim& size) {
  if (in.mapped[1]) {
    const Tensors both = in.widened(size);
    return split_first(apply(Prim::Convolve, {merged(both[0]), merged(both[1])}, attributes), size,
                       both[0].size(1));
  }
  const Tensor result = apply(
      Prim::Convolve, {flatten(transpose(in.values[0], 0, 1), 1, 2), in.values[1]}, attributes);
  Shape shape = result.shape();
  shape[1] = in.values[0].size(2);
  shape.insert_at(1, size);
  return transpose(with_shape(result, shape), 0, 1);
}

Derived make_batched(const Region& region, const Mask& mapped, const Dim& given) {
  const AnonymousScope anonymous;
  const Graph graph = flatten_calls(region.graph());
  const Dim size = given.is_symbolic() ? make_symbol(std::max<int64_t>(hint(given), 2)) : given;
  Capture capture({.name = region.name()});
  Batch inputs{{}, mapped};
  for (const TensorType& type : input_types(graph)) {
    inputs.values.push_back(capture.add_input(
        {type.dtype, mapped[inputs.values.size()] ? with_first(size, type.shape) : type.shape}));
  }
  const Batch outputs = evaluate_batched(graph, inputs, size);
  return {capture.finish_closed(
              outputs.values, size.is_symbolic() ? with_first(size, graph.symbols) : graph.symbols,
              region.backend()),
          outputs.mapped};
}

Batch call_batched(const Attributes& attributes, Batch in, const Lanes& lanes) {
  const Dim& size = lanes.size;
  const RegionPointer region = region_of(attributes);
  if (std::ranges::count(in.mapped, true) == 0) {
    Tensors results = call(region, in.values, attributes.sizes);
    return {results, Mask(results.size())};
  }
  if (region->control()) return call_control_batched(control_of(attributes), in, lanes);
  if (lanes.taking.defined()) {
    // The region does not know which lanes are left out, so it gets no shared real numbers.
    Mask mapped = in.mapped;
    for (size_t i = 0; i < mapped.size(); ++i)
      mapped[i] = mapped[i] || is_floating_point(in.values[i].dtype());
    in = {in.widened(lanes, &mapped), mapped};
  }
  Key key{static_cast<int64_t>(Derivation::Batched), size.is_symbolic() ? -1 : hint(size)};
  append_list(key, in.mapped);
  const auto batched = region->derive(key, [&] { return make_batched(*region, in.mapped, size); });
  return {call(batched->region, in.values,
               size.is_symbolic() ? with_first(size, attributes.sizes) : attributes.sizes),
          batched->mask};
}

Tensor multiply(Prim prim, Batch in, const Attributes& attributes, const Lanes& lanes) {
  // Gating a shared factor would copy it for each lane. Its gradient is the product of the other
  // factor and the cotangent, so it is enough that both of those are zero in a lane left out.
  const bool gates = lanes.taking.defined() && in.mapped[0] != in.mapped[1] &&
                     is_floating_point(in.values[0].dtype());
  if (gates) {
    Tensor& own = in.values[in.mapped[0] ? 0 : 1];
    own = where(for_each_element_of(own, lanes.taking), own, 0);
  }
  const Tensor product =
      prim == Prim::Contract ? contract(in, lanes.size) : convolve(in, attributes, lanes.size);
  return gates ? lanes.repeated(product) : product;
}

/// One primitive, of whose operands at least one is mapped. So is the result.
Tensor apply_batched(Prim prim, const Batch& operands, Attributes attributes, const Lanes& lanes) {
  if (prim == Prim::Contract || prim == Prim::Convolve)
    return multiply(prim, operands, attributes, lanes);
  if (prim == Prim::Expand || prim == Prim::Reshape) attributes.sizes.insert_at(0, lanes.size);
  // For these, `axes` holds a setting.
  const bool has_axes = prim != Prim::CheckIndex && prim != Prim::ArgSort && prim != Prim::Solve;
  for (int64_t& axis : attributes.axes) axis += has_axes ? 1 : 0;
  if (prim == Prim::Permute) attributes.axes.insert_at(0, 0);
  // A gather only moves cotangents, so gating its result saves a copy of the table for each lane.
  if (prim == Prim::Gather)
    return lanes.gated(apply(prim, operands.widened(lanes.size), attributes));
  return apply(prim, operands.widened(lanes), attributes);
}

}  // namespace

Tensor for_each_element_of(const Tensor& x, const Tensor& by_lane) {
  return along_axis(by_lane, x.shape(), 0);
}

Tensor Lanes::gated(const Tensor& x) const {
  if (!taking.defined() || !is_floating_point(x.dtype())) return x;
  return where(for_each_element_of(x, taking), x, detach(x));
}

Tensor Lanes::repeated(const Tensor& x) const {
  if (!taking.defined() || is(size, 0)) return x;
  const Tensor first = index_select(detach(x), 0, unsqueeze(argmax(taking), 0));
  return where(for_each_element_of(x, taking), x, broadcast_to(first, x.shape()));
}

Tensors Batch::widened(const Lanes& lanes, const Mask* wanted) const {
  Tensors all = values;
  for (size_t i = 0; i < all.size(); ++i) {
    if (mapped[i] || (wanted && !(*wanted)[i])) continue;
    const Shape& shape = values[i].shape();
    all[i] = lanes.gated(apply(Prim::Expand, {with_shape(values[i], with_first(1, shape))},
                               {.sizes = with_first(lanes.size, shape)}));
  }
  return all;
}

Batch evaluate_batched(const Graph& graph, const Batch& inputs, const Lanes& lanes) {
  const AnonymousScope anonymous;
  Batch nodes{{}, Mask(graph.size())};
  nodes.values.resize(graph.size());
  const auto take = [](const Batch& from, const auto& positions) {
    Batch some;
    for (const size_t position : positions) {
      some.values.push_back(from.values[position]);
      some.mapped.push_back(from.mapped[position]);
    }
    return some;
  };
  std::map<NodeId, Batch> results_of_call;
  size_t next_input = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const OpScope op(node.origin);
    const Batch in = take(nodes, node.operands);
    if (node.prim == Prim::Call) {
      results_of_call[id] = call_batched(node.attributes(), in, lanes);
    } else if (node.prim == Prim::Input || node.prim == Prim::Result) {
      const Batch& from = node.prim == Prim::Input ? inputs : results_of_call[node.operands[0]];
      const size_t position = node.prim == Prim::Input ? next_input++ : node.attributes().axis();
      nodes.values[id] = from.values[position];
      nodes.mapped[id] = from.mapped[position];
    } else {
      nodes.mapped[id] = std::ranges::count(in.mapped, true) > 0;
      nodes.values[id] = nodes.mapped[id] ? apply_batched(node.prim, in, node.attributes(), lanes)
                                          : apply(node.prim, in.values, node.attributes());
    }
  }
  return take(nodes, graph.outputs);
}

}  // namespace gradfuse::detail
