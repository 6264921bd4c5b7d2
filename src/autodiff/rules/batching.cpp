#include "autodiff/rules/batching.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>
#include <map>

#include "autodiff/rules/rules.h"
#include "ir/passes.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

Shape with_first(const Dim& size, Shape shape) {
  shape.insert_at(0, size);
  return shape;
}

/// Whether a region's batched form takes the number of examples as a last symbol. A named composite
/// always does, since each of its sizes is a symbol.
bool takes_count(const Region& region, const Dim& size) {
  return size.is_symbolic() || region.composite();
}

Shape followed_by_count(Shape symbols, const Region& region, const Dim& size) {
  if (takes_count(region, size)) symbols.push_back(size);
  return symbols;
}

/// The first two axes as one.
Tensor merged(const Tensor& x) { return flatten(x, 0, 1); }

Tensor split_first(const Tensor& x, const Dim& outer, const Dim& inner) {
  Shape shape = with_first(outer, x.shape());
  shape[1] = inner;
  return with_shape(x, shape);
}

/// A batched matrix product. Matrices that all examples share are not repeated for each.
Tensor contract(const Batch& in) {
  const auto factor = [&](size_t i) {
    return in.mapped[i] ? in.values[i]
                        : with_shape(in.values[i], with_first(1, in.values[i].shape()));
  };
  if (in.mapped[0] && in.mapped[1]) return apply(Prim::Contract, in.values);
  return product_with_shared(factor(0), factor(1), in.mapped[0] ? 1 : 0);
}

/// `x` with its first axis, that of the examples, merged into the one that is `axis` for each.
Tensor merged_into(const Tensor& x, size_t axis) {
  Axes order = in_order(x.shape().size());
  std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + axis);
  const auto first = static_cast<int64_t>(axis);
  return flatten(permute(x, order), first, first + 1);
}

/// The inverse, for a tensor whose `axis` has a run of `length` for each example.
Tensor split_from(const Tensor& x, size_t axis, const Dim& examples, const Dim& length) {
  Shape shape = x.shape();
  shape[axis] = length;
  shape.insert_at(axis, examples);
  Axes order = in_order(shape.size());
  std::rotate(order.begin(), order.begin() + axis, order.begin() + 1 + axis);
  return permute(with_shape(x, shape), order);
}

/// A batched convolution. Examples that share the weights join the batch of images. Otherwise each
/// example becomes further groups.
Tensor convolve(const Batch& in, const Attributes& attributes, const Dim& size) {
  if (in.mapped[1]) {
    const Tensors both = in.with_mapped_axis(size);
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
  const Dim size =
      takes_count(region, given) ? make_symbol(std::max<int64_t>(hint(given), 2)) : given;
  Capture capture({.name = region.name()});
  Batch inputs{{}, mapped};
  for (const TensorType& type : input_types(graph)) {
    inputs.values.push_back(capture.add_input(
        {type.dtype, mapped[inputs.values.size()] ? with_first(size, type.shape) : type.shape}));
  }
  const Batch outputs = evaluate_batched(graph, inputs, size);
  return {capture.finish_closed(outputs.values, followed_by_count(graph.symbols, region, size),
                                region.backend(), region.composite()),
          outputs.mapped};
}

Batch call_batched(const attr::Call& attributes, Batch in, const MappedAxis& examples) {
  const Dim& size = examples.size;
  const RegionPointer region = region_of(attributes);
  if (std::ranges::count(in.mapped, true) == 0) {
    Tensors results = call(region, in.values, attributes.sizes);
    return {results, Mask(results.size())};
  }
  if (region->control()) return call_control_batched(control_of(attributes), in, examples);
  if (examples.taking.defined()) {
    // The region cannot cut the gradients of the examples that are left out, since it does not know
    // which they are. So each shared floating-point input is broadcast and gated here.
    Mask mapped = in.mapped;
    for (size_t i = 0; i < mapped.size(); ++i)
      mapped[i] = mapped[i] || is_inexact(in.values[i].dtype());
    in = {in.with_mapped_axis(examples, &mapped), mapped};
  }
  Key key{static_cast<int64_t>(Derivation::Batched), takes_count(*region, size) ? -1 : hint(size)};
  append_list(key, in.mapped);
  const auto batched = region->derive(key, [&] { return make_batched(*region, in.mapped, size); });
  return {call(batched->region, in.values, followed_by_count(attributes.sizes, *region, size)),
          batched->mask};
}

Tensors apply_for_any_results(Prim prim, std::span<const Tensor> operands,
                              const Attributes& attributes) {
  return has_several_results(prim) ? apply_several(prim, operands, attributes)
                                   : Tensors{apply(prim, operands, attributes)};
}

}  // namespace

// NOLINTBEGIN(performance-unnecessary-value-param): all have the type of a `BatchingRule`.

Tensors batch_product(Prim prim, const Batch& given, Attributes attributes,
                      const MappedAxis& examples) {
  Batch in = given;
  // Gating a shared factor would copy it for each example. Its gradient is the product of the other
  // factor and the cotangent, so it is enough that both of those are zero in an example left out.
  const bool gates =
      examples.taking.defined() && in.mapped[0] != in.mapped[1] && is_inexact(in.values[0].dtype());
  if (gates) {
    Tensor& own = in.values[in.mapped[0] ? 0 : 1];
    own = where(for_each_element_of(own, examples.taking), own, 0);
  }
  const Tensor product =
      prim == Prim::Contract ? contract(in) : convolve(in, attributes, examples.size);
  return {gates ? examples.repeated(product) : product};
}

Tensors with_same_attributes(Prim prim, const Batch& in, Attributes attributes,
                             const MappedAxis& examples) {
  return apply_for_any_results(prim, in.with_mapped_axis(examples), attributes);
}

Tensors along_next_axis(Prim prim, const Batch& in, Attributes attributes,
                        const MappedAxis& examples) {
  ++attributes.axis();
  return with_same_attributes(prim, in, std::move(attributes), examples);
}

Tensors with_longer_shape(Prim prim, const Batch& in, Attributes attributes,
                          const MappedAxis& examples) {
  attributes.as<attr::NewShape>().shape.insert_at(0, examples.size);
  return with_same_attributes(prim, in, std::move(attributes), examples);
}

Tensors batch_permutation(Prim prim, const Batch& in, Attributes attributes,
                          const MappedAxis& examples) {
  Axes& axes = attributes.as<attr::Permute>().axes;
  for (int64_t& axis : axes) ++axis;
  axes.insert_at(0, 0);
  return with_same_attributes(prim, in, std::move(attributes), examples);
}

Tensors batch_reduction(Prim prim, const Batch& in, Attributes attributes,
                        const MappedAxis& examples) {
  for (int64_t& axis : attributes.as<attr::Reduce>().axes) ++axis;
  return with_same_attributes(prim, in, std::move(attributes), examples);
}

/// The lookups of all examples in a table that they share are one lookup, whose gradient is one
/// table. That gradient only moves cotangents about, so it is safe to gate the result.
Tensors batch_gather(Prim prim, const Batch& in, Attributes attributes,
                     const MappedAxis& examples) {
  if (in.mapped[0])
    return {examples.gated(along_next_axis(prim, in, std::move(attributes), examples.size)[0])};
  const size_t axis = attributes.axis();
  const Tensor& index = in.values[1];
  const Tensor found = apply(prim, {in.values[0], merged_into(index, axis)}, attributes);
  return {examples.gated(split_from(found, axis, examples.size, index.shape()[axis + 1]))};
}

/// If all examples share the matrices, their right-hand sides become further columns.
Tensors batch_solve(Prim prim, const Batch& in, Attributes attributes, const MappedAxis& examples) {
  if (!in.mapped[1] || std::ranges::count(in.mapped, true) > 1 || examples.taking.defined())
    return with_same_attributes(prim, in, std::move(attributes), examples);
  const size_t columns = in.values[0].shape().size() - 1;
  Tensors operands = in.values;
  operands[1] = merged_into(in.values[1], columns);
  return {split_from(apply(prim, operands, attributes), columns, examples.size,
                     in.values[1].shape().back())};
}
// NOLINTEND(performance-unnecessary-value-param)

Tensor for_each_element_of(const Tensor& x, const Tensor& by_example) {
  return along_axis(by_example, x.shape(), 0);
}

Tensor MappedAxis::gated(const Tensor& x) const {
  if (!taking.defined() || !is_inexact(x.dtype())) return x;
  return where(for_each_element_of(x, taking), x, detach(x));
}

Tensor MappedAxis::repeated(const Tensor& x) const {
  if (!taking.defined() || is(size, 0)) return x;
  const Tensor first = index_select(detach(x), 0, unsqueeze(argmax(taking), 0));
  return where(for_each_element_of(x, taking), x, broadcast_to(first, x.shape()));
}

Tensors Batch::with_mapped_axis(const MappedAxis& examples, const Mask* wanted) const {
  Tensors all = values;
  for (size_t i = 0; i < all.size(); ++i) {
    if (mapped[i] || (wanted && !(*wanted)[i])) continue;
    const Shape& shape = values[i].shape();
    all[i] = examples.gated(apply(Prim::Expand, {with_shape(values[i], with_first(1, shape))},
                                  attr::NewShape{with_first(examples.size, shape)}));
  }
  return all;
}

Batch evaluate_batched(const Graph& graph, const Batch& inputs, const MappedAxis& examples) {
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
  std::map<NodeId, Batch> results;
  size_t next_input = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const OpScope op(node.origin);
    const Batch in = take(nodes, node.operands);
    if (node.prim == Prim::Call) {
      results[id] = call_batched(node.as<attr::Call>(), in, examples);
    } else if (node.prim == Prim::Input || node.prim == Prim::Result) {
      const Batch& from = node.prim == Prim::Input ? inputs : results[node.operands[0]];
      const size_t position =
          node.prim == Prim::Input ? next_input++ : node.as<attr::Result>().position;
      nodes.values[id] = from.values[position];
      nodes.mapped[id] = from.mapped[position];
    } else {
      const bool mapped = std::ranges::count(in.mapped, true) > 0;
      const Tensors values =
          mapped ? rules_of(node.prim).batching(node.prim, in, node.attributes(), examples)
                 : apply_for_any_results(node.prim, in.values, node.attributes());
      nodes.values[id] = values[0];
      nodes.mapped[id] = mapped;
      if (has_several_results(node.prim)) results[id] = {values, Mask(values.size(), mapped)};
    }
  }
  return take(nodes, graph.outputs);
}

}  // namespace gradfuse::detail
