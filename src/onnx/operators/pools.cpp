#include <cmath>

#include "onnx/operators/sliding.h"
#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

WindowLayout pool_layout(const Call& call, const Shape& image) {
  const Axes kernel = call.integers("kernel_shape");
  return {call, {kernel.begin(), kernel.end()}, image};
}

bool rounds_up(const Call& call) {
  return call.flag("ceil_mode") && call.text("auto_pad", "NOTSET") == "NOTSET";
}

/// Whether the operations take the padding as it is.
bool has_plain_padding(const WindowLayout& window) {
  for (size_t i = 0; i < window.rank(); ++i) {
    if (window.before[i] != window.after[i] || window.before[i] > window.kernel[i] / 2)
      return false;
  }
  return true;
}

/// The layout with the further padding that "ceil_mode" stands for. No window starts in that, or in
/// the padding at the end.
WindowLayout with_last_window(const Call& call, WindowLayout window) {
  for (size_t i = 0; i < window.rank() && rounds_up(call); ++i) {
    window.after[i] =
        std::max(window.after[i], std::min(window.after[i] + window.stride[i], window.span(i)) - 1);
  }
  return window;
}

/// The sum of each window of a tensor that has been padded.
Tensor window_sums(Tensor x, const WindowLayout& window) {
  for (size_t i = 0; i < window.rank(); ++i) {
    const auto axis = x.dim() - static_cast<int64_t>(window.rank() - i);
    const Tensor spans = unfold(x, axis, window.span(i), window.stride[i].specialize());
    x = sum(spans.index({ellipsis, Slice(none, none, window.dilation[i].specialize())}), -1);
  }
  return x;
}

/// Turns positions in a padded channel into those in the whole of `x`.
Tensor places_in_input(const Call& call, const Tensor& x, Tensor places,
                       const WindowLayout& window) {
  const Shape image = image_sizes(x);
  const std::span<const Dim> sizes = image;
  Tensor result =
      along(arange(x.size(0)), 0, x.dim()) * x.size(1) + along(arange(x.size(1)), 1, x.dim());
  result = result * product(image);
  for (size_t i = image.size(); i-- > 0;) {
    const Dim padded = image[i] + window.before[i] + window.after[i];
    const Dim stride = product(call.flag("storage_order") ? sizes.first(i) : sizes.subspan(i + 1));
    result = result + clamp(places % padded - window.before[i], 0, image[i] - 1) * stride;
    places = floor_divide(places, padded);
  }
  return result;
}

Results run_max_pool(const Call& call) {
  const Tensor x = call[0];
  const WindowLayout given = pool_layout(call, image_sizes(x));
  const auto pool = for_rank(given.rank(), max_pool1d, max_pool2d, max_pool3d);
  if (has_plain_padding(given) && !call.wants(1))
    return pool(x, given.kernel, {given.stride, given.before, given.dilation, rounds_up(call)});
  const WindowLayout window = with_last_window(call, given);
  const Tensor padded =
      is_integer(x.dtype()) ? window.padded(x, iinfo(x.dtype()).min) : window.padded(x, -HUGE_VAL);
  const MaxPoolOptions options{window.stride, 0, window.dilation};
  if (!call.wants(1)) return pool(padded, window.kernel, options);
  const auto [values, places] =
      for_rank(window.rank(), max_pool1d_with_indices, max_pool2d_with_indices,
               max_pool3d_with_indices)(padded, window.kernel, options);
  return {values, places_in_input(call, x, places, window)};
}

Results run_average_pool(const Call& call) {
  const Tensor x = call[0];
  Shape counted = image_sizes(x);
  const WindowLayout given = pool_layout(call, counted);
  const bool counts_padding = call.flag("count_include_pad");
  if (has_plain_padding(given) && product(given.dilation) == 1) {
    return for_rank(given.rank(), avg_pool1d, avg_pool2d, avg_pool3d)(
        x, given.kernel, {given.stride, given.before, rounds_up(call), counts_padding});
  }
  WindowLayout window = with_last_window(call, given);
  const Tensor sums = window_sums(window.padded(at_least_single(x)), window);
  // Whether what "ceil_mode" adds counts as padding is not specified. It does not in PyTorch, whose
  // pools have no dilation, and it does in ONNX's own test of a pool with one.
  if (counts_padding && product(given.dilation) != 1)
    return (sums / product(given.kernel)).to(x.dtype());
  for (size_t i = 0; i < window.rank() && counts_padding; ++i) {
    counted[i] += given.before[i] + given.after[i];
    window.before[i] = 0;
    window.after[i] -= given.after[i];
  }
  return (sums / window_sums(window.padded(ones(counted, {sums.dtype()})), window)).to(x.dtype());
}

Results run_lp_pool(const Call& call) {
  const Tensor x = call[0];
  const WindowLayout window = with_last_window(call, pool_layout(call, image_sizes(x)));
  const auto order = static_cast<double>(call.integer("p", 2));
  return pow(window_sums(window.padded(pow(abs(x.to(float64)), order)), window), 1 / order)
      .to(x.dtype());
}

Results run_max_unpool(const Call& call) {
  const Tensor x = call[0];
  const Shape image = image_sizes(x);
  const WindowLayout window = pool_layout(call, image);
  Shape shape = {x.size(0), x.size(1)};
  for (size_t i = 0; i < image.size(); ++i)
    shape.push_back((image[i] - 1) * window.stride[i] + window.kernel[i] - window.before[i] -
                    window.after[i]);
  if (call.has(2)) shape = call.sizes(2);
  return reshape(scatter(zeros(product(shape), {x.dtype()}), 0, ravel(call[1]), ravel(x)), shape);
}

Axes image_axes(const Call& call) { return axes_between(2, of_rank(call[0], 3, INT32_MAX).dim()); }

Results run_global_lp_pool(const Call& call) {
  const auto order = static_cast<double>(call.integer("p", 2));
  return linalg::vector_norm(call[0], image_axes(call), {order, true});
}

}  // namespace

Operators pool_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"MaxPool", run_max_pool, Other, {}, refuse_many_axes},
      {"AveragePool", run_average_pool, Other, {}, refuse_many_axes},
      {"LpPool", run_lp_pool},
      {"MaxUnpool", run_max_unpool, Other, {2, at(2)}},
      {"GlobalAveragePool", [](C c) -> Results { return mean(c[0], image_axes(c), {true}); }},
      {"GlobalMaxPool", [](C c) -> Results { return amax(c[0], image_axes(c), {true}); }},
      {"GlobalLpPool", run_global_lp_pool},
  };
}

}  // namespace gradfuse::detail::importer
