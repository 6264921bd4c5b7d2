#pragma once

#include <gradfuse/ops/random.h>

namespace gradfuse::detail {

/// One draw of 64 bits for each element, as `int64`.
Tensor random_bits(const Shape& shape, const std::optional<Generator>& generator);

/// Turns random bits into a uniform number in [0, 1). It uses only as many of the low bits as the
/// dtype holds exactly, so that rounding cannot give 1.
Tensor to_fraction(const Tensor& bits, DType dtype);

}  // namespace gradfuse::detail
