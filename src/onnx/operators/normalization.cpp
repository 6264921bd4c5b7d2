#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5F); }

Results run_batch_norm(const Call& call) {
  const Tensor x = call[0], wide = at_least_single(x.dim() == 1 ? unsqueeze(x, 1) : x);
  const auto part = [&](size_t input) { return call[input].to(wide.dtype()); };
  const bool trains = call.flag("training_mode");
  const BatchNormOptions options{
      .weight = part(1), .bias = part(2), .training = trains, .eps = epsilon_of(call)};
  const Tensor y =
      trains ? batch_norm(wide, {}, {}, options) : batch_norm(wide, part(3), part(4), options);
  Results results = reshape(y, x.shape()).to(x.dtype());
  if (!trains) return results;
  Axes others = axes_between(0, wide.dim());
  others.erase_at(1);
  const double kept = call.real("momentum", 0.9F);
  for (const Tensor& now : {mean(wide, others), var(wide, others, {.correction = 0})}) {
    const size_t input = 2 + results.size();
    results.push_back((part(input) * kept + now * (1 - kept)).to(call.value(input).dtype()));
  }
  return results;
}

const char* refuse_old_batch_norm(const Step& step) {
  const auto* spatial = step.find<int64_t>("spatial");
  if (spatial && *spatial == 0) return "with statistics for each position";
  return step.opset < 14 && step.outputs.size() > 1 ? "in training, before version 14" : nullptr;
}

Shape normalized_sizes(const Call& call) {
  const Shape shape = call.value(0).shape();
  return {shape.begin() + call.axis(-1), shape.end()};
}

/// Whether an input can be a weight or a bias of the operations, which do not broadcast those.
bool is_parameter_of(const Call& call, size_t input, const Shape& sizes) {
  return !call.has(input) || (same(call.value(input).shape(), sizes) &&
                              call.value(input).dtype() == call.value(0).dtype());
}

Results run_layer_norm(const Call& call) {
  const Tensor x = call[0];
  const Shape sizes = normalized_sizes(call);
  Tensor y;
  if (is_parameter_of(call, 1, sizes) && is_parameter_of(call, 2, sizes)) {
    y = layer_norm(x, sizes, {call[1], call.optional(2), epsilon_of(call)});
  } else {
    y = layer_norm(x, sizes, {.eps = epsilon_of(call)}) * call[1];
    if (call.has(2)) y = y + call[2];
  }
  if (!call.wants(1) && !call.wants(2)) return y;
  const Axes axes = axes_between(call.axis(-1), x.dim());
  const Tensor wide = at_least_single(x);
  const ElementType& stash = call.type("stash_type", &element_type(float32));
  return {y, converted(mean(wide, axes, {true}), stash),
          converted(rsqrt(var(wide, axes, {true, 0}) + epsilon_of(call)), stash)};
}

Results run_rms_norm(const Call& call) {
  const Shape sizes = normalized_sizes(call);
  if (is_parameter_of(call, 1, sizes)) return rms_norm(call[0], sizes, {call[1], epsilon_of(call)});
  return rms_norm(call[0], sizes, {.eps = epsilon_of(call)}).to(call.value(1).dtype()) * call[1];
}

Results run_group_norm(const Call& call, const Dim& groups) {
  const Tensor x = of_rank(call[0], 2, INT32_MAX);
  // Version 18 has one scale for each group.
  const auto part = [&](size_t input) {
    const Tensor given = call[input];
    return given.numel() == x.size(1) ? given : repeat_interleave(given, x.size(1) / groups);
  };
  return group_norm(x, groups.specialize(), {part(1), part(2), epsilon_of(call)});
}

Results run_lp_norm(const Call& call) {
  const Tensor x = call[0];
  const Tensor norm =
      linalg::vector_norm(x, call.axis(-1), {static_cast<double>(call.integer("p", 2)), true});
  return x / where(norm == 0, 1, norm);
}

Results run_mean_variance_norm(const Call& call) {
  const Tensor x = at_least_single(call[0]);
  const Axes axes =
      call.step().find<std::vector<int64_t>>("axes") ? call.integers("axes") : Axes{0, 2, 3};
  const Tensor spread = gradfuse::std(x, axes, {true, 0}) + call.real("epsilon", 1e-9F);
  return ((x - mean(x, axes, {true})) / spread).to(call.value(0).dtype());
}

Results run_local_response_norm(const Call& call) {
  const Tensor x = at_least_single(call[0]);
  const Dim size = call.integer("size");
  const Tensor squares = pad(movedim(square(x), 1, -1), {(size - 1) / 2, size / 2});
  const Tensor means = movedim(mean(unfold(squares, -1, size, 1), -1), -1, 1);
  const Tensor divisor =
      pow(call.real("bias", 1) + call.real("alpha", 1e-4F) * means, call.real("beta", 0.75));
  return (x / divisor).to(call.value(0).dtype());
}

}  // namespace

Operators normalization_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"BatchNormalization",
       run_batch_norm,
       Other,
       {.least = 5, .frozen = at(3, 4)},
       refuse_old_batch_norm},
      {"LayerNormalization", run_layer_norm, Other, {2}},
      {"RMSNormalization", run_rms_norm, Other, {2}},
      {"GroupNormalization",
       [](C c) { return run_group_norm(c, c.integer("num_groups")); },
       Other,
       {3}},
      {"InstanceNormalization", [](C c) { return run_group_norm(c, c[0].size(1)); }, Other, {3}},
      {"LpNormalization", run_lp_norm},
      {"MeanVarianceNormalization", run_mean_variance_norm},
      {"LRN", run_local_response_norm},
  };
}

}  // namespace gradfuse::detail::importer
