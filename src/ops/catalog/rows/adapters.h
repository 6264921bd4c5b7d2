#pragma once

#include <gradfuse/ops.h>

#include "ops/catalog/row.h"
#include "runtime/phase.h"

namespace gradfuse::detail::catalog {

using In = const Operand&;
using Optional = const std::optional<Operand>&;

// These give one signature to an operation that has several, or that is a method.

inline Tensor clamped(In x, Optional min, Optional max) { return clamp(x, {min, max}); }
inline Tensor converted(In x, DType dtype) { return x.tensor().to(dtype); }
inline Tensor squeezed(In x, const std::optional<Axes>& dim) {
  return dim ? squeeze(x, *dim) : squeeze(x);
}
inline Tensor indexed(In x, const std::vector<Index>& indices) { return x.tensor().index(indices); }
inline Tensor affine(In x, In weight, Optional bias) {
  return bias ? linear(x, weight, *bias) : linear(x, weight);
}
inline Tensor summed_by(const std::string& equation, const std::vector<Tensor>& operands) {
  return einsum(equation, operands);
}
inline Tensor counted(In start, In end, In step, const TensorOptions& options) {
  return arange(start, end, step, options);
}
inline Tensor identity(const Dim& rows, const Dim& columns, const TensorOptions& options) {
  return eye(rows, columns, options);
}

template <class Options, Tensor (*Plain)(In, In, const Options&),
          Tensor (*Biased)(In, In, In, const Options&)>
Tensor with_bias(In x, In weight, Optional bias, const Options& options) {
  return bias ? Biased(x, weight, *bias, options) : Plain(x, weight, options);
}

/// In training the running statistics do not affect the result, and are not updated again.
inline Tensor batch_normalized(In x, const Tensor& mean, const Tensor& variance,
                               const BatchNormOptions& options) {
  if (is_training(options.training)) return batch_norm(x, Tensor(), Tensor(), options);
  return batch_norm(x, mean, variance, options);
}

inline Tensor instance_normalized(In x, const Tensor& mean, const Tensor& variance,
                                  const InstanceNormOptions& options) {
  return instance_norm(x, mean, variance, options);
}
inline Tensor narrowed(In x, int64_t dim, In start, const Dim& length) {
  return narrow(x, dim, start.tensor(), length);
}
inline Tensor narrowed_by_size(In x, int64_t dim, const Dim& start, const Dim& length) {
  return narrow(x, dim, start, length);
}
inline Tensor summed_in_pairs(In a, In b, const Axes& first, const Axes& second) {
  return tensordot(a, b, first, second);
}
inline Tensor median_of_all(In x) { return median(x); }

template <Sorted (*Operation)(const Operand&, int64_t, const ReduceOptions&)>
constexpr auto along_one_axis = Operation;

}  // namespace gradfuse::detail::catalog
