#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/windows.h>

#include "ops/catalog/operation.h"
#include "ops/networks/windows.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The attributes of `Prim::Convolve` for these windows and these sizes of the result.
attr::Convolve convolution_of(const Slidings& axes, const Shape& sizes) {
  attr::Convolve convolution{{}, {}, sizes};
  for (const Sliding& axis : axes) {
    convolution.strides.push_back(axis.stride);
    convolution.dilations.push_back(axis.dilation);
  }
  return convolution;
}

// The inputs of these two are an image of shape [batch, groups, channels, ...], the weights, and a
// bias that is 0-d if there is none.

Tensor finish(const Tensor& by_groups, Inputs in) {
  Tensor y = flatten(transpose(by_groups, 0, 1), 1, 2);
  if (in[2].dim() > 0) y = y + along_axis(widened(in[2]), y.shape(), 1);
  return cast(y, in[0].dtype());
}

Tensor convolve(Inputs in, Settings settings) {
  const Slidings axes = to_slidings(settings);
  Tensor x = transpose(widened(in[0]), 0, 1);
  Shape counts;
  for (size_t i = 0; i < axes.size(); ++i) {
    counts.push_back(axes[i].count(x.shape()[3 + i]));
    x = padded(x, 3 + i, axes[i].before, axes[i].after);
  }
  return finish(apply(Prim::Convolve, {x, widened(in[1])}, convolution_of(axes, counts)), in);
}

/// The length of a transposed convolution's result, before `axis.before` is cropped from both ends.
/// The caller has subtracted the output padding from `axis.after`, which adds it here.
Dim transposed_length(const Sliding& axis, const Dim& count) {
  return (count - 1) * axis.stride + axis.span() + (axis.before - axis.after);
}

Tensor deconvolve(Inputs in, Settings settings) {
  const Slidings axes = to_slidings(settings);
  Shape lengths;
  for (size_t i = 0; i < axes.size(); ++i)
    lengths.push_back(transposed_length(axes[i], in[0].shape()[3 + i]));
  Tensor y = convolve_transposed(transpose(widened(in[0]), 0, 1), widened(in[1]),
                                 convolution_of(axes, lengths));
  for (size_t i = 0; i < axes.size(); ++i)
    y = sliced(y, 3 + i, axes[i].before, lengths[i] - 2 * axes[i].before);
  return finish(y, in);
}

/// The operands of a convolution, checked against each other.
class Convolution {
 public:
  Convolution(const Operand& x, const Operand& weight, size_t rank, int64_t groups)
      : x_(x.tensor()), weight_(weight.tensor()), rank_(rank), groups_(groups) {
    require_image(x_, rank);
    if (weight_.shape().size() != rank + 2)
      fail<ShapeError>("the weight must have {} axes, but got {}", rank + 2, type_of(weight_));
    if (x_.dtype() != weight_.dtype() || x_.dtype() == bool_) {
      fail<DTypeError>("needs numbers of one dtype, but got {} and {}", type_of(x_),
                       type_of(weight_));
    }
    if (groups < 1 || weight_.size(0) % groups != 0) {
      fail<ShapeError>("groups must be positive, and divide the first size of {}, but got {}",
                       type_of(weight_), groups);
    }
  }

  Slidings slidings(const Shape& stride, const Shape& padding, const Shape& dilation) const {
    const Axes sizes = fixed_per_axis("the kernel", taps(), rank_, 1);
    const Axes strides = fixed_per_axis("stride", stride, rank_, 1);
    const Axes dilations = fixed_per_axis("dilation", dilation, rank_, 1);
    const Axes widths = fixed_per_axis("padding", padding, rank_, 0);
    Slidings axes;
    for (size_t i = 0; i < rank_; ++i)
      axes.push_back({sizes[i], strides[i], dilations[i], widths[i], widths[i]});
    return axes;
  }

  /// `inputs` and `outputs` are the numbers of channels in a group.
  Tensor run(CompositeBody body, const Slidings& axes, const Tensor& bias, const Dim& inputs,
             const Dim& outputs) const {
    const bool batched = x_.shape().size() == rank_ + 2;
    if (x_.size(batched ? 1 : 0) != inputs * groups_) {
      fail<ShapeError>("a weight of {} in {} groups needs {} input channels, but got {}",
                       type_of(weight_), groups_, inputs * groups_, type_of(x_));
    }
    Shape image = {batched ? x_.size(0) : 1, groups_, inputs};
    image.append(x_.shape().end() - rank_, x_.shape().end());
    Shape filters = {groups_, weight_.size(0) / groups_, weight_.size(1)};
    for (const Sliding& axis : axes) filters.push_back(axis.size);
    const Tensor offsets = parameter("bias", bias, x_, outputs * groups_, 0);
    const Tensor y = composite("convolution", body,
                               {with_shape(x_, image), with_shape(weight_, filters), offsets},
                               to_settings(axes), filters);
    return batched ? y : squeeze(y, 0);
  }

  const Tensor& x() const { return x_; }
  const Tensor& weight() const { return weight_; }

 private:
  Shape taps() const { return {weight_.shape().begin() + 2, weight_.shape().end()}; }

  Tensor x_, weight_;
  size_t rank_;
  int64_t groups_;
};

Tensor conv(const char* name, size_t rank, const Operand& x, const Operand& weight,
            const Operand* bias, const ConvOptions& options) {
  return operation(name, {x, weight, bias, options}, [&] {
    const Convolution operands(x, weight, rank, options.groups);
    Slidings axes = operands.slidings(options.stride, options.padding, options.dilation);
    for (Sliding& axis : axes) {
      if (!options.same_padding) break;
      if (axis.stride != 1 || axis.before != 0) {
        fail<ShapeError>(
            "padding to the same size needs a stride of 1 and no other padding, but got {} and {}",
            options.stride, options.padding);
      }
      axis.before = hint(axis.span() - 1) / 2;
      axis.after = hint(axis.span() - 1) - axis.before;
    }
    require_windows(operands.x(), axes);
    return operands.run(convolve, axes, bias ? bias->tensor() : Tensor(), operands.weight().size(1),
                        operands.weight().size(0) / options.groups);
  });
}

Tensor conv_transpose(const char* name, size_t rank, const Operand& x, const Operand& weight,
                      const Operand* bias, const ConvTransposeOptions& options) {
  return operation(name, {x, weight, bias, options}, [&] {
    const Convolution operands(x, weight, rank, options.groups);
    Slidings axes = operands.slidings(options.stride, options.padding, options.dilation);
    const Axes extra = fixed_per_axis("output_padding", options.output_padding, rank, 0);
    for (size_t i = 0; i < rank; ++i) {
      if (extra[i] >= std::max(axes[i].stride, axes[i].dilation)) {
        fail<ShapeError>("output_padding must be below the stride or the dilation, but got {}",
                         options.output_padding);
      }
      axes[i].after -= extra[i];
      const Dim count = operands.x().size(static_cast<int64_t>(i - rank));
      if (is_zero(count) || transposed_length(axes[i], count) <= Dim(axes[i].before) * 2) {
        fail<ShapeError>("the result must not be empty, but got {} with a padding of {}",
                         type_of(operands.x()), options.padding);
      }
    }
    return operands.run(deconvolve, axes, bias ? bias->tensor() : Tensor(),
                        operands.weight().size(0) / options.groups, operands.weight().size(1));
  });
}

}  // namespace

Tensor conv1d(const Operand& x, const Operand& weight, const ConvOptions& options) {
  return conv("conv1d", 1, x, weight, nullptr, options);
}

Tensor conv1d(const Operand& x, const Operand& weight, const Operand& bias,
              const ConvOptions& options) {
  return conv("conv1d", 1, x, weight, &bias, options);
}

Tensor conv2d(const Operand& x, const Operand& weight, const ConvOptions& options) {
  return conv("conv2d", 2, x, weight, nullptr, options);
}

Tensor conv2d(const Operand& x, const Operand& weight, const Operand& bias,
              const ConvOptions& options) {
  return conv("conv2d", 2, x, weight, &bias, options);
}

Tensor conv3d(const Operand& x, const Operand& weight, const ConvOptions& options) {
  return conv("conv3d", 3, x, weight, nullptr, options);
}

Tensor conv3d(const Operand& x, const Operand& weight, const Operand& bias,
              const ConvOptions& options) {
  return conv("conv3d", 3, x, weight, &bias, options);
}

Tensor conv_transpose1d(const Operand& x, const Operand& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, x, weight, nullptr, options);
}

Tensor conv_transpose1d(const Operand& x, const Operand& weight, const Operand& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose1d", 1, x, weight, &bias, options);
}

Tensor conv_transpose2d(const Operand& x, const Operand& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, x, weight, nullptr, options);
}

Tensor conv_transpose2d(const Operand& x, const Operand& weight, const Operand& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose2d", 2, x, weight, &bias, options);
}

Tensor conv_transpose3d(const Operand& x, const Operand& weight,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose3d", 3, x, weight, nullptr, options);
}

Tensor conv_transpose3d(const Operand& x, const Operand& weight, const Operand& bias,
                        const ConvTransposeOptions& options) {
  return conv_transpose("conv_transpose3d", 3, x, weight, &bias, options);
}

}  // namespace gradfuse
