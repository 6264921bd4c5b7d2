#include <numbers>

#include "ops/complex/parts.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

std::array<Tensor, 2> real_pair(const Operand& a, const Operand& b) {
  const auto [first, second] = floating_pair(a, b);
  require_not_complex(first);
  return {widened(first), widened(second)};
}

}  // namespace

Tensor complex(const Operand& real, const Operand& imag) {
  return operation("complex", {real, imag},
                   [&] { return detail::apply(Prim::Complex, real_pair(real, imag)); });
}

Tensor polar(const Operand& abs, const Operand& angle) {
  return operation("polar", {abs, angle}, [&] {
    const auto [radius, turn] = real_pair(abs, angle);
    return pointwise(
        "polar", [](const Tensor& r, const Tensor& t) { return complex(r * cos(t), r * sin(t)); },
        radius, turn);
  });
}

Tensor real(const Operand& x) {
  return operation("real", {x}, [&] {
    const Tensor value = x.tensor();
    return is_complex(value.dtype()) ? cast_dropping_imag(value, to_real(value.dtype()))
                                     : apply(Prim::Alias, {value});
  });
}

Tensor imag(const Operand& x) {
  return operation("imag", {x}, [&] {
    const Tensor value = x.tensor();
    return is_complex(value.dtype()) ? apply(Prim::Imag, {value}) : where(false, value, false);
  });
}

Tensor conj(const Operand& x) {
  return operation("conj", {x}, [&] {
    const Tensor value = x.tensor();
    if (!is_complex(value.dtype())) return apply(Prim::Alias, {value});
    return pointwise(
        "conj", [](const Tensor& z) { return complex_parts::Parts::of(z).conjugate().whole(); },
        value);
  });
}

Tensor angle(const Operand& x) {
  return operation("angle", {x}, [&] {
    return pointwise(
        "angle",
        [](const Tensor& z) {
          return is_complex(z.dtype()) ? atan2(imag(z), real(z))
                                       : where(z < 0, std::numbers::pi, where(isnan(z), z, 0));
        },
        as_floating(x));
  });
}

Tensor sgn(const Operand& x) {
  return operation("sgn", {x}, [&] {
    const Tensor value = x.tensor();
    if (!is_complex(value.dtype())) return sign(value);
    return pointwise(
        "sgn", [](const Tensor& z) { return where(z == 0, 0, z / where(z == 0, 1, abs(z))); },
        value);
  });
}

Tensor isreal(const Operand& x) {
  return operation("isreal", {x}, [&] { return imag(x) == 0; });
}

Tensor view_as_real(const Operand& x) {
  return operation("view_as_real", {x}, [&] {
    const Tensor value = x.tensor();
    if (!is_complex(value.dtype()))
      fail<DTypeError>("needs complex numbers, but got {}", type_of(value));
    return stack({real(value), imag(value)}, -1);
  });
}

Tensor view_as_complex(const Operand& x) {
  return operation("view_as_complex", {x}, [&] {
    const Tensor value = floats_in(x);
    if (value.dim() == 0 || value.size(-1) != 2)
      fail<ShapeError>("needs a last axis of size 2, but got {}", type_of(value));
    return complex(select(value, -1, 0), select(value, -1, 1));
  });
}

}  // namespace gradfuse
