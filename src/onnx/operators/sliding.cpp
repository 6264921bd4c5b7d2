#include "onnx/operators/sliding.h"

namespace gradfuse::detail::importer {

WindowLayout::WindowLayout(const Call& call, Shape sizes, const Shape& image)
    : kernel(std::move(sizes)) {
  const Axes strides = call.integers("strides", rank(), 1);
  const Axes dilations = call.integers("dilations", rank(), 1);
  const Axes pads = call.integers("pads", 2 * rank(), 0);
  stride = {strides.begin(), strides.end()};
  dilation = {dilations.begin(), dilations.end()};
  before = {pads.begin(), pads.begin() + rank()};
  after = {pads.begin() + rank(), pads.end()};
  for (const Shape* each : {&kernel, &stride, &dilation}) {
    if (std::ranges::any_of(*each, [](const Dim& size) { return size < 1; }))
      fail<ShapeError>("a kernel's sizes, strides and dilations must be positive, but got {}",
                       *each);
  }
  if (image.empty()) return;
  if (image.size() != rank())
    fail<ShapeError>("a kernel of {} does not suit an image of {}", kernel, image);
  const std::string_view mode =
      call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (size_t axis = 0; axis < rank() && mode != "NOTSET"; ++axis) {
    // Only the size's remainder is fixed.
    const int64_t last = mode == "VALID" ? 0 : ((image[axis] - 1) % stride[axis]).specialize();
    const Dim total = mode == "VALID" ? 0 : std::max<Dim>(span(axis) - 1 - last, 0);
    before[axis] = mode == "SAME_LOWER" ? total - total / 2 : total / 2;
    after[axis] = total - before[axis];
  }
}

Tensor WindowLayout::padded(const Tensor& x, const Operand& value) const {
  Shape widths;
  for (size_t axis = rank(); axis-- > 0;) {
    widths.push_back(before[axis]);
    widths.push_back(after[axis]);
  }
  const bool is_same = std::ranges::all_of(widths, [](const Dim& width) { return is(width, 0); });
  return is_same ? x : pad(x, widths, {.value = value});
}

Shape image_sizes(const Tensor& x) {
  return {of_rank(x, 3, INT32_MAX).shape().begin() + 2, x.shape().end()};
}

}  // namespace gradfuse::detail::importer
