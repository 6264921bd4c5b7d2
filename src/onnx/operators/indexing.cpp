#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

/// A negative index counts from the end.
Tensor from_start(const Tensor& index, const Dim& size) {
  return where(index < 0, index + size, index);
}

Results run_gather(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  const Value& index = call.value(1);
  if (index.sizes() && index.shape().empty()) return select(x, axis, call.size(1));
  return indexed(x, axis, index.tensor());
}

Results run_gather_elements(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  return gather(x, axis, from_start(call[1], x.size(axis)));
}

/// The index for each axis, from a tensor that has them along its last one.
std::vector<Index> indices_by_axis(const Tensor& indices, int64_t batch_axes) {
  if (batch_axes < 0 || batch_axes >= indices.dim())
    fail<ShapeError>("the indices {} have no {} axes of batches", indices.shape(), batch_axes);
  std::vector<Index> all;
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    all.emplace_back(along(arange(indices.size(axis)), axis, indices.dim() - 1));
  for (const Tensor& index : unbind(indices, -1)) all.emplace_back(index);
  return all;
}

std::string_view reduction_of(const Call& call) {
  return call.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

Tensor scattered(const Call& call, const Tensor& x, int64_t axis, const Tensor& index,
                 const Tensor& updates) {
  const std::string_view how = reduction_of(call);
  if (how == "none") return scatter(x, axis, index, updates);
  if (how == "mean") {
    const DType wide = is_integer(x.dtype()) ? int64 : float64;
    const Tensor sums = scatter_add(x.to(wide), axis, index, updates.to(wide));
    const Tensor counts = scatter_add(ones_like(sums), axis, index, ones_like(updates, {wide}));
    return (wide == int64 ? floor_divide(sums, counts) : sums / counts).to(x.dtype());
  }
  return scatter_reduce(x, axis, index, updates,
                        how == "add"   ? Combine::Sum
                        : how == "mul" ? Combine::Prod
                        : how == "max" ? Combine::Amax
                                       : Combine::Amin);
}

Results run_scatter_elements(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  return scattered(call, x, axis, from_start(call[1], x.size(axis)), call[2]);
}

Results run_scatter_nd(const Call& call) {
  const Tensor x = call[0], updates = call[2];
  const std::vector<Index> indices = indices_by_axis(call[1], 0);
  const std::string_view how = reduction_of(call);
  if (!indices.empty() && (how == "none" || how == "add"))
    return index_put(x, indices, updates, {how == "add"});
  const Tensor places =
      expand(reshape(arange(x.numel()), x.shape()).index(indices), updates.shape());
  return reshape(scattered(call, ravel(x), 0, ravel(places), ravel(updates)), x.shape());
}

Results run_tensor_scatter(const Call& call) {
  const int64_t axis = call.axis(-2);
  if (axis == 0) fail<IndexError>("the axis of the sequence cannot be that of the batch");
  const Tensor cache = movedim(call[0], axis, 1), update = movedim(call[1], axis, 1);
  Tensor places = arange(update.size(1));
  if (call.has(2)) places = places + unsqueeze(call[2], 1);
  if (call.choice("mode", {"linear", "circular"}) == "circular") places = places % cache.size(1);
  return movedim(index_put(cache, {unsqueeze(arange(cache.size(0)), 1), places}, update), 1, axis);
}

Results run_one_hot(const Call& call) {
  const Tensor given = call[0].to(int64), values = call[2];
  const Dim depth = call.size(1);
  const int64_t axis = from_front(call.integer("axis", -1), given.shape().size() + 1);
  const Tensor index = unsqueeze(from_start(given, depth), axis);
  return where(index == along(arange(depth), axis, index.dim()), values[1], values[0]);
}

Results run_reverse_sequence(const Call& call) {
  const Tensor x = of_rank(call[0], 2, INT32_MAX);
  const int64_t time = from_front(call.integer("time_axis", 0), 2);
  const Tensor lengths = along(call[1], 1 - time, x.dim());
  const Tensor steps = along(arange(x.size(time)), time, x.dim());
  return take_along_dim(x, where(steps < lengths, lengths - 1 - steps, steps), time);
}

Results run_compress(const Call& call) {
  const Tensor kept = ravel(nonzero(call[1]));
  if (!call.step().find<int64_t>("axis")) return index_select(ravel(call[0]), 0, kept);
  return index_select(call[0], call.axis({}), kept);
}

Results run_unique(const Call& call) {
  const bool has_axis = call.step().find<int64_t>("axis") != nullptr;
  const int64_t axis = has_axis ? call.axis({}) : 0;
  const Tensor x = has_axis ? call[0] : ravel(call[0]);
  const auto [values, inverse, counts] = unique(x, {has_axis ? std::optional(axis) : std::nullopt});
  const Tensor firsts = scatter_reduce(zeros_like(counts), 0, inverse, arange(x.size(axis)),
                                       Combine::Amin, {.include_self = false});
  if (call.flag("sorted", true)) return {values, firsts, inverse, counts};
  const Tensor order = argsort(firsts);
  return {index_select(values, axis, order), firsts[order], argsort(order)[inverse], counts[order]};
}

}  // namespace

Operators indexing_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"Gather", run_gather, Moves, {.least = 2, .better_on_host = at(1)}},
      {"GatherElements", run_gather_elements, Moves, {2}},
      {"GatherND",
       [](C c) -> Results { return c[0].index(indices_by_axis(c[1], c.integer("batch_dims", 0))); },
       Moves,
       {2}},
      {"Scatter", run_scatter_elements, Small, {3}},
      {"ScatterElements", run_scatter_elements, Small, {3}},
      {"ScatterND", run_scatter_nd, Small, {3}},
      {"TensorScatter", run_tensor_scatter, Other, {2}},
      {"OneHot", run_one_hot, Other, {.least = 3, .on_host = at(1), .frozen = at(2)}},
      {"ReverseSequence", run_reverse_sequence, Other, {2}},
      {"NonZero", [](C c) -> Results { return transpose(nonzero(c[0]), 0, 1); }, Small, {1, at(0)}},
      {"Compress", run_compress, Moves, {2, at(1)}},
      {"Unique", run_unique, Small},
  };
}

}  // namespace gradfuse::detail::importer
