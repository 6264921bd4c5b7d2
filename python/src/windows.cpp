#include <nanobind/stl/variant.h>

#include "binder.h"

namespace gradfuse::python {
namespace {

using Sizes = const Shape&;

struct Convolution {
  const char* name;
  Tensor (*plain)(In, In, const ConvOptions&);
  Tensor (*with_bias)(In, In, In, const ConvOptions&);
};

void bind_convolution(const Binder& def, const Convolution& convolution) {
  const auto run = [convolution](const AnyOperand& x, const AnyOperand& weight, Optional bias,
                                 Sizes stride, const std::variant<Shape, std::string>& padding,
                                 Sizes dilation, int64_t groups) {
    ConvOptions options{.stride = stride, .dilation = dilation, .groups = groups};
    if (const auto* name = std::get_if<std::string>(&padding)) {
      options.same_padding =
          named<bool>(convolution.name, "padding by name", *name, {"valid", "same"});
    } else {
      options.padding = std::get<Shape>(padding);
    }
    return released([&] {
      return bias ? convolution.with_bias(x, weight, *bias, options)
                  : convolution.plain(x, weight, options);
    });
  };
  def.module.def(convolution.name, run, "input"_a, "weight"_a, "bias"_a = nb::none(),
                 "stride"_a = 1, "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1,
                 "Cross-correlation with a weight of shape (outputs, inputs / groups, ...).");
}

Tensor deconvolve(In x, In weight, Optional bias, Sizes stride, Sizes padding, Sizes output_padding,
                  int64_t groups, Sizes dilation) {
  const ConvTransposeOptions options{stride, padding, output_padding, groups, dilation};
  return bias ? conv_transpose2d(x, weight, *bias, options) : conv_transpose2d(x, weight, options);
}

template <auto Pool>
void bind_max_pool(const Binder& def, const char* name) {
  def.function(
      name,
      [](In x, Sizes size, const std::optional<Shape>& stride, Sizes padding, Sizes dilation,
         bool ceil_mode) {
        return Pool(x, size, {stride.value_or(Shape()), padding, dilation, ceil_mode});
      },
      "The largest element of each window.", "input"_a, "kernel_size"_a, "stride"_a = nb::none(),
      "padding"_a = 0, "dilation"_a = 1, "ceil_mode"_a = false);
}

template <auto Pool>
void bind_avg_pool(const Binder& def, const char* name) {
  def.function(
      name,
      [](In x, Sizes size, const std::optional<Shape>& stride, Sizes padding, bool ceil_mode,
         bool count_include_pad) {
        return Pool(x, size, {stride.value_or(Shape()), padding, ceil_mode, count_include_pad});
      },
      "The mean of each window.", "input"_a, "kernel_size"_a, "stride"_a = nb::none(),
      "padding"_a = 0, "ceil_mode"_a = false, "count_include_pad"_a = true);
}

using Factors = std::variant<double, std::vector<double>>;

Tensor resample(In x, const std::optional<Shape>& size, const std::optional<Factors>& factors,
                const std::string& mode, std::optional<bool> align_corners) {
  InterpolateOptions options{
      .size = size.value_or(Shape()),
      .mode = named<Interpolation>("interpolate", "the mode", mode,
                                   {"nearest", "linear", "bilinear", "trilinear"}),
      .align_corners = align_corners.value_or(false)};
  if (factors) std::visit([&](const auto& given) { options.scale_factor = {given}; }, *factors);
  return interpolate(x, options);
}

}  // namespace

void bind_windows(const Binder& def) {
  bind_convolution(def, {"conv1d", conv1d, conv1d});
  bind_convolution(def, {"conv2d", conv2d, conv2d});
  bind_convolution(def, {"conv3d", conv3d, conv3d});
  def.function("conv_transpose2d", deconvolve, "The transpose of conv2d.", "input"_a, "weight"_a,
               "bias"_a = nb::none(), "stride"_a = 1, "padding"_a = 0, "output_padding"_a = 0,
               "groups"_a = 1, "dilation"_a = 1);
  bind_max_pool<max_pool1d>(def, "max_pool1d");
  bind_max_pool<max_pool2d>(def, "max_pool2d");
  bind_avg_pool<avg_pool1d>(def, "avg_pool1d");
  bind_avg_pool<avg_pool2d>(def, "avg_pool2d");
  def.function("adaptive_avg_pool2d", adaptive_avg_pool2d,
               "The means of as many windows as give the size.", "input"_a, "output_size"_a);
  def.function("interpolate", resample, "Resamples the axes after the channels.", "input"_a,
               "size"_a = nb::none(), "scale_factor"_a = nb::none(), "mode"_a = "nearest",
               "align_corners"_a = nb::none());
}

}  // namespace gradfuse::python
