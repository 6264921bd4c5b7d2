#include <fmt/core.h>
#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/windows.h>
#include <gradfuse/training/init.h>
#include <gradfuse/training/layers.h>

#include <algorithm>

#include "nn/common.h"

namespace gradfuse::nn {

using namespace common;

namespace {

Dim fan_in(const Shape& weight) {
  Dim count = 1;
  for (size_t axis = 1; axis < weight.size(); ++axis) count = count * weight[axis];
  return count;
}

Variable filters(size_t rank, const Dim& inputs, const Dim& outputs, Shape kernel,
                 const ConvOptions& options) {
  const std::string name = fmt::format("Conv{}d", rank);
  if (options.groups < 1 || inputs % options.groups != 0 || outputs % options.groups != 0) {
    throw ShapeError(fmt::format("{}: groups must divide the channels {} and {}, but got {}", name,
                                 to_string(inputs), to_string(outputs), options.groups));
  }
  if ((kernel.size() != 1 && kernel.size() != rank) ||
      std::ranges::any_of(kernel, [](const Dim& size) { return size < 1; })) {
    throw ShapeError(
        fmt::format("{}: kernel_size must be one positive size or a list of {}, but got {}", name,
                    rank, to_string(kernel)));
  }
  kernel.resize(rank, Dim(kernel[0]));
  Shape shape = {outputs, inputs / options.groups};
  shape.append(kernel.begin(), kernel.end());
  return scaled_uniform(name, shape, fan_in(shape), options.dtype);
}

}  // namespace

Linear::Linear(const Dim& in_features, const Dim& out_features, const LinearOptions& options)
    : weight(scaled_uniform("Linear", {out_features, in_features}, in_features, options.dtype)) {
  if (options.bias) bias = scaled_uniform("Linear", out_features, in_features, options.dtype);
}

Tensor Linear::forward(const Operand& x) const { return affine(x, weight, bias); }

Embedding::Embedding(const Dim& num_embeddings, const Dim& embedding_dim,
                     const EmbeddingOptions& options)
    : weight(filled("Embedding", {num_embeddings, embedding_dim}, 0, options.dtype)),
      padding_idx(options.padding_idx) {
  init::normal(weight);
  if (!padding_idx) return;
  if (*padding_idx < -num_embeddings || *padding_idx >= num_embeddings) {
    throw IndexError(fmt::format("Embedding: padding_idx must be one of {} rows, but got {}",
                                 to_string(num_embeddings), *padding_idx));
  }
  weight.assign(index_put(weight, {*padding_idx}, 0));
}

Tensor Embedding::forward(const Operand& index) const {
  return embedding(index, weight, {padding_idx});
}

template <int Rank>
Conv<Rank>::Conv(const Dim& in_channels, const Dim& out_channels, const Shape& kernel_size,
                 const ConvOptions& options)
    : Conv(FromFields(), filters(Rank, in_channels, out_channels, kernel_size, options), {},
           options.stride, options.padding, options.dilation, options.groups,
           options.same_padding) {
  if (options.bias)
    bias = scaled_uniform("Conv", out_channels, fan_in(weight.shape()), options.dtype);
}

template <int Rank>
Tensor Conv<Rank>::forward(const Operand& x) const {
  const auto convolve = [&](const auto&... operands) {
    const gradfuse::ConvOptions options{stride, padding, dilation, groups, same_padding};
    return Rank == 1   ? conv1d(x, operands..., options)
           : Rank == 2 ? conv2d(x, operands..., options)
                       : conv3d(x, operands..., options);
  };
  return bias ? convolve(weight, *bias) : convolve(weight);
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;

Dropout::Dropout(double p) : p(checked_probability("Dropout", p)) {}

Tensor Dropout::forward(const Operand& x) const {
  const detail::ModeScope mode(*this);
  return dropout(x, p);
}

template <int Rank>
ConvTranspose<Rank>::ConvTranspose(const Dim& in_channels, const Dim& out_channels,
                                   const Shape& kernel_size, const ConvTransposeOptions& options)
    // Its weight is that of the convolution that goes the other way.
    : ConvTranspose(FromFields(),
                    filters(Rank, out_channels, in_channels, kernel_size,
                            {.groups = options.groups, .dtype = options.dtype}),
                    {}, options.stride, options.padding, options.output_padding, options.groups,
                    options.dilation) {
  if (options.bias)
    bias = scaled_uniform("ConvTranspose", out_channels, fan_in(weight.shape()), options.dtype);
}

template <int Rank>
Tensor ConvTranspose<Rank>::forward(const Operand& x) const {
  const auto convolve = [&](const auto&... operands) {
    const gradfuse::ConvTransposeOptions options{stride, padding, output_padding, groups, dilation};
    return Rank == 1   ? conv_transpose1d(x, operands..., options)
           : Rank == 2 ? conv_transpose2d(x, operands..., options)
                       : conv_transpose3d(x, operands..., options);
  };
  return bias ? convolve(weight, *bias) : convolve(weight);
}

template struct ConvTranspose<1>;
template struct ConvTranspose<2>;
template struct ConvTranspose<3>;

PReLU::PReLU(const Dim& num_parameters, double init, DType dtype)
    : weight(filled("PReLU", num_parameters, init, dtype)) {}

Tensor PReLU::forward(const Operand& x) const { return prelu(x, weight); }

}  // namespace gradfuse::nn
