#include <cmath>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using Reducer = Tensor (*)(const Tensor&, const Axes&);

/// `Reduce` gets no axes only when the node is to reduce over none. It keeps those that it gets.
template <Reducer Reduce>
Results reduced_by(const Call& call) {
  const Tensor x = call[0];
  Axes axes;
  for (const Dim& axis : call.sizes(1, "axes").value_or(Shape()))
    axes.push_back(from_front(axis.specialize(), x.shape().size()));
  if (axes.empty() && !call.flag("noop_with_empty_axes")) axes = axes_between(0, x.dim());
  if (axes.empty()) return squeeze(Reduce(unsqueeze(x, 0), 0), 0).to(x.dtype());
  const Tensor y = Reduce(x, axes).to(x.dtype());
  return call.flag("keepdims", true) ? y : squeeze(y, axes);
}

Tensor total_of(const Tensor& x, const Axes& axes) { return sum(x, axes, {.keepdim = true}); }

Tensor mean_of(const Tensor& x, const Axes& axes) {
  if (is_inexact(x.dtype())) return mean(x, axes, {.keepdim = true});
  Dim count = 1;
  for (const int64_t axis : axes) count *= x.size(axis);
  const Tensor total = total_of(x, axes);
  return quotient(total, full({}, count, {total.dtype()}));
}

Tensor product_along(const Tensor& x, const Axes& axes) {
  Tensor y = x;
  for (const int64_t axis : axes) y = prod(y, axis, {.keepdim = true});
  return y;
}

/// Of no elements, the largest is the lowest value that there is.
template <bool IsLargest>
Tensor extreme_of(const Tensor& x, const Axes& axes) {
  if (std::ranges::none_of(axes, [&](int64_t axis) { return x.size(axis) == 0; }))
    return IsLargest ? amax(x, axes, {true}) : amin(x, axes, {true});
  const Tensor model = total_of(x, axes).to(x.dtype());
  if (x.dtype() == bool_) return full_like(model, !IsLargest);
  if (!is_integer(x.dtype())) return full_like(model, IsLargest ? -HUGE_VAL : HUGE_VAL);
  return IsLargest ? full_like(model, iinfo(x.dtype()).min)
                   : full_like(model, iinfo(x.dtype()).max);
}

Tensor as_real(const Tensor& x) {
  return is_inexact(x.dtype()) ? at_least_single(x) : x.to(float64);
}
Tensor l1_of(const Tensor& x, const Axes& axes) { return total_of(abs(x), axes); }
Tensor l2_of(const Tensor& x, const Axes& axes) {
  return linalg::vector_norm(as_real(x), axes, {.keepdim = true});
}
Tensor squares_of(const Tensor& x, const Axes& axes) {
  return total_of(square(at_least_single(x)), axes);
}
Tensor log_sum_of(const Tensor& x, const Axes& axes) { return log(total_of(as_real(x), axes)); }
Tensor log_sum_exp_of(const Tensor& x, const Axes& axes) {
  return logsumexp(as_real(x), axes, {true});
}

template <Tensor (*Find)(const Operand&, std::optional<int64_t>, const ReduceOptions&)>
Results place_of_extreme(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  const ReduceOptions options{call.flag("keepdims", true)};
  if (!call.flag("select_last_index")) return Find(x, axis, options);
  return x.size(axis) - 1 - Find(flip(x, axis), axis, options);
}

template <Tensor (*Accumulate)(const Operand&, int64_t, const CumulativeOptions&), int Neutral>
Results accumulated(const Call& call) {
  Tensor x = call[0];
  const int64_t axis = from_front(call.size(1).specialize(), x.shape().size());
  const Dim length = x.size(axis);
  if (call.flag("reverse")) x = flip(x, axis);
  if (call.flag("exclusive") && length != 0)
    x = concat({full_like(narrow(x, axis, 0, 1), Neutral), narrow(x, axis, 0, length - 1)}, axis);
  x = Accumulate(x, axis, {}).to(x.dtype());
  return call.flag("reverse") ? flip(x, axis) : x;
}

Results run_top_k(const Call& call) {
  const Dim count = call.has(1) ? call.size(1) : call.integer("k");
  const Sorted top = topk(call[0], count, call.axis(-1), {call.flag("largest", true)});
  return {top.values, top.indices};
}

/// Before version 13, all axes from "axis" on count as one.
template <Tensor (*Function)(const Operand&, int64_t)>
Results over_classes(const Call& call) {
  const Tensor x = call[0];
  if (call.opset() >= 13) return Function(x, call.axis(-1));
  return reshape(Function(flatten(x, call.axis(1)), -1), x.shape());
}

/// Unlike `log_softmax`, it keeps the digits of a logarithm that is close to 0, as ONNX requires.
Tensor exact_log_softmax(const Operand& input, int64_t axis) {
  const Tensor x = at_least_single(input.tensor());
  if (x.size(axis) == 0) return input.tensor();
  const Tensor shifted = x - amax(detach(x), axis, {true}),
               is_largest = (shifted == 0).to(x.dtype());
  const Tensor others =
      sum(exp(shifted) - is_largest, axis, {true}) + (sum(is_largest, axis, {true}) - 1);
  return (shifted - log1p(others)).to(input.tensor().dtype());
}

Tensor hardmax(const Operand& input, int64_t axis) {
  const Tensor x = input.tensor();
  const int64_t own = from_front(axis, x.shape().size());
  return (argmax(x, own, {true}) == along(arange(x.size(own)), own, x.dim())).to(x.dtype());
}

Tensor likelihood_loss(const Call& call, const Tensor& log_probabilities) {
  const std::string_view how = call.choice("reduction", {"mean", "sum", "none"});
  const Reduction reduction = how == "mean"  ? Reduction::Mean
                              : how == "sum" ? Reduction::Sum
                                             : Reduction::None;
  return nll_loss(log_probabilities, call[1],
                  {reduction, call.optional(2), call.integer("ignore_index", INT64_MIN)});
}

Results run_cross_entropy(const Call& call) {
  const Tensor log_probabilities = exact_log_softmax(call[0], 1);
  return {likelihood_loss(call, log_probabilities), log_probabilities};
}

}  // namespace

Operators reduction_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  constexpr Operator::Inputs with_axes{.on_host = at(1)}, labelled{.least = 2, .frozen = at(2)};
  return {
      {"ReduceSum", reduced_by<total_of>, Small, with_axes},
      {"ReduceMean", reduced_by<mean_of>, Small, with_axes},
      {"ReduceProd", reduced_by<product_along>, Small, with_axes},
      {"ReduceMax", reduced_by<extreme_of<true>>, Small, with_axes},
      {"ReduceMin", reduced_by<extreme_of<false>>, Small, with_axes},
      {"ReduceL1", reduced_by<l1_of>, Small, with_axes},
      {"ReduceL2", reduced_by<l2_of>, Small, with_axes},
      {"ReduceSumSquare", reduced_by<squares_of>, Small, with_axes},
      {"ReduceLogSum", reduced_by<log_sum_of>, Small, with_axes},
      {"ReduceLogSumExp", reduced_by<log_sum_exp_of>, Small, with_axes},
      {"ArgMax", place_of_extreme<argmax>, Small},
      {"ArgMin", place_of_extreme<argmin>, Small},
      {"CumSum", accumulated<cumsum, 0>, Small, {2, at(1)}},
      {"CumProd", accumulated<cumprod, 1>, Small, {2, at(1)}},
      {"LogCumSumExp", [](C c) -> Results { return logcumsumexp(c[0], c.axis(0)); }},
      {"TopK", run_top_k, Small, with_axes},
      {"Softmax", over_classes<softmax>},
      {"LogSoftmax", over_classes<exact_log_softmax>},
      {"Hardmax", over_classes<hardmax>},
      {"NegativeLogLikelihoodLoss", [](C c) -> Results { return likelihood_loss(c, c[0]); }, Other,
       labelled},
      {"SoftmaxCrossEntropyLoss", run_cross_entropy, Other, labelled},
  };
}

}  // namespace gradfuse::detail::importer
