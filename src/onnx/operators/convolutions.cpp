#include "onnx/operators/sliding.h"
#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using Convolution = Tensor (*)(const Operand&, const Operand&, const ConvOptions&);
using Transposed = Tensor (*)(const Operand&, const Operand&, const ConvTransposeOptions&);

Tensor with_bias(const Tensor& y, const Tensor& bias) {
  return bias.defined() ? y + along(bias, 1, y.dim()) : y;
}

/// Whether the padding is the same at both ends, as the operations take it.
bool is_even(const WindowLayout& window) {
  return window.before == window.after &&
         std::ranges::all_of(window.before, [](const Dim& width) { return width >= 0; });
}

Results run_conv_transpose(const Call& call) {
  const Tensor x = call[0], weight = call[1];
  const Shape image = image_sizes(x);
  WindowLayout window(call, image_sizes(of_rank(weight, x.dim(), x.dim())));
  const size_t rank = window.rank();
  const Axes extra = call.integers("output_padding", rank, 0),
             given = call.integers("output_shape");
  const std::string_view mode =
      call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (size_t i = 0; i < rank; ++i) {
    if (given.size() >= rank || mode.starts_with("SAME")) {
      const Dim size =
          given.size() >= rank ? given[given.size() - rank + i] : image[i] * window.stride[i];
      const Dim total = (image[i] - 1) * window.stride[i] + window.span(i) + extra[i] - size;
      const Dim cut = std::max<Dim>(total, 0);
      window.before[i] = mode == "SAME_UPPER" ? cut / 2 : cut - cut / 2;
      window.after[i] = total - window.before[i];
    }
    // The padding is taken off the result.
    window.before[i] = -window.before[i];
    window.after[i] = extra[i] - window.after[i];
  }
  const Tensor whole = for_rank<Transposed>(rank, conv_transpose1d, conv_transpose2d,
                                            conv_transpose3d)(
      x, weight,
      {.stride = window.stride, .groups = call.integer("group", 1), .dilation = window.dilation});
  return with_bias(window.padded(whole), call.optional(2));
}

/// For each tap of the kernel and each window, where that lies along an axis of the padded image.
/// It has the axes of the kernel, and then those of the windows.
Tensor tap_places(const WindowLayout& window, size_t axis, const Dim& size) {
  const auto rank = static_cast<int64_t>(window.rank()), own = static_cast<int64_t>(axis);
  return along(arange(window.kernel[axis]) * window.dilation[axis], own, 2 * rank) +
         along(arange(window.count(axis, size)) * window.stride[axis], rank + own, 2 * rank);
}

Results run_col2im(const Call& call) {
  const Tensor columns = of_rank(call[0], 3, 3);
  const Shape image = call.sizes(1);
  WindowLayout window(call, call.sizes(2), image);
  Shape shape = {columns.size(0), columns.size(1) / product(window.kernel)};
  Tensor places = tensor(int64_t{0});
  for (size_t i = 0; i < image.size(); ++i) {
    shape.push_back(image[i] + window.before[i] + window.after[i]);
    places = places * shape.back() + tap_places(window, i, image[i]);
    window.before[i] = -window.before[i];
    window.after[i] = -window.after[i];
  }
  const Tensor empty = flatten(zeros(shape, {columns.dtype()}), 2);
  const Tensor sums =
      index_add(empty, 2, ravel(places), reshape(columns, {shape[0], shape[1], -1}));
  return window.padded(reshape(sums, shape));
}

/// Each tap is sampled at an offset of its own, between the pixels.
Results run_deform_conv(const Call& call) {
  const Tensor x = of_rank(call[0], 4, 5), weight = call[1];
  const Shape image = image_sizes(x);
  const WindowLayout window(call, image_sizes(weight), image);
  const Dim batch = x.size(0), taps = product(window.kernel),
            sets = call.integer("offset_group", 1);
  Shape counts = {batch, -1}, tapped = {batch * sets};
  tapped.append(window.kernel.begin(), window.kernel.end());
  for (size_t i = 0; i < image.size(); ++i) counts.push_back(window.count(i, image[i]));
  tapped.append(counts.begin() + 2, counts.end());
  const Tensor offsets = reshape(call[2], {batch * sets, taps, image.size(), -1});
  std::vector<Tensor> coordinates;
  for (size_t i = image.size(); i-- > 0;) {
    const Tensor place =
        tap_places(window, i, image[i]) - window.before[i] + reshape(select(offsets, 2, i), tapped);
    coordinates.push_back((2 * place + 1) / image[i] - 1);
  }
  Shape grid = {batch * sets, -1}, parts = {batch * sets, -1};
  grid.resize(image.size() + 1, 1);
  grid.push_back(image.size());
  parts.append(image.begin(), image.end());
  Tensor samples = reshape(grid_sample(reshape(x, parts), reshape(stack(coordinates, -1), grid)),
                           {batch, sets, x.size(1) / sets, -1});
  if (call.has(4)) samples = samples * reshape(call[4], {batch, sets, 1, -1});
  const Dim groups = call.integer("group", 1), depth = weight.size(1) * taps;
  const Tensor y =
      matmul(reshape(weight, {groups, -1, depth}), reshape(samples, {batch, groups, depth, -1}));
  return with_bias(reshape(y, counts), call.optional(3));
}

Results run_causal_conv(const Call& call) {
  const Tensor x = of_rank(call[0], 3, 3), weight = of_rank(call[1], 3, 3);
  const Dim dilation = call.integer("dilation", 1), history = (weight.size(2) - 1) * dilation;
  const Tensor whole = call.has(3) ? concat({call[3], x}, 2) : pad(x, {history, 0});
  Tensor y = at_least_single(x);
  if (x.size(2) != 0) {
    y = conv1d(at_least_single(whole), at_least_single(weight),
               {.dilation = dilation, .groups = x.size(1).specialize()});
  }
  y = with_bias(y, call.optional(2));
  if (call.choice("activation", {"none", "silu", "swish"}) != "none") y = silu(y);
  return {y.to(x.dtype()), narrow(whole, 2, x.size(2), history)};
}

}  // namespace

Tensor convolved(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const WindowLayout window(call, image_sizes(weight), image_sizes(x));
  const bool is_whole = is_even(window);
  const ConvOptions options{window.stride, is_whole ? window.before : 0, window.dilation,
                            call.integer("group", 1)};
  const auto convolve = for_rank<Convolution>(window.rank(), conv1d, conv2d, conv3d);
  if (!bias.defined()) return convolve(is_whole ? x : window.padded(x), weight, options);
  using WithBias = Tensor (*)(const Operand&, const Operand&, const Operand&, const ConvOptions&);
  return for_rank<WithBias>(window.rank(), conv1d, conv2d, conv3d)(is_whole ? x : window.padded(x),
                                                                   weight, bias, options);
}

const char* refuse_many_axes(const Step& step) {
  const auto* kernel = step.find<std::vector<int64_t>>("kernel_shape");
  return kernel && kernel->size() > 3 ? "over more than three axes" : nullptr;
}

Operators convolution_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"Conv",
       [](C c) -> Results { return convolved(c, c[0], c[1], c.optional(2)); },
       Other,
       {2},
       refuse_many_axes},
      {"ConvTranspose", run_conv_transpose, Other, {2}, refuse_many_axes},
      {"DeformConv", run_deform_conv, Other, {3}, refuse_many_axes},
      {"CausalConvWithState", run_causal_conv, Other, {2}},
      {"Col2Im", run_col2im, Other, {3, at(1, 2)}},
  };
}

}  // namespace gradfuse::detail::importer
