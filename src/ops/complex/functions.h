#pragma once

#include <gradfuse/ops/complex.h>

#include "ir/prim.h"
#include "ops/operands.h"

/// Complex arithmetic, written in real operations. So it needs no derivative rules of its own.
namespace gradfuse::detail {

/// `Mul`, `Div`, `Pow`, `Equal` or `NotEqual` of two operands that promote to the complex `dtype`.
/// Any other primitive raises.
Tensor complex_arithmetic(Prim prim, const Operand& a, const Operand& b, DType dtype);

/// What an elementwise primitive of one float is for a complex number, on its principal branch.
Tensor complex_function(const char* name, Prim prim, const Tensor& z);

Tensor complex_atan(const Tensor& z);
Tensor complex_asinh(const Tensor& z);
Tensor complex_acosh(const Tensor& z);
Tensor complex_atanh(const Tensor& z);

Tensor complex_product(const Tensor& z, size_t axis);

/// Extends a function that is linear in each of two real tensors.
Tensor complex_bilinear(const Tensor& a, const Tensor& b,
                        Tensor (*function)(const Operand&, const Operand&));

/// Extends a linear function of one real tensor. `x` may be real.
Tensor on_each_part(const Tensor& x, const auto& function) {
  return is_complex(x.dtype()) ? complex(function(real(x)), function(imag(x))) : function(x);
}

}  // namespace gradfuse::detail
