#include "ops/special/polynomials.h"

namespace gradfuse::special {

using namespace detail;

namespace {

Tensor scaled_bessel(const Tensor& size, const auto& far_fit, const auto& near_formula) {
  const double border = 1 / far_fit.high;
  const Tensor is_near = size < border;
  const Tensor inverse = 1 / where(is_near, border, size);
  return where(is_near, near_formula(where(is_near, size, 0)),
               fitted(inverse, far_fit) * sqrt(inverse));
}

}  // namespace

Tensor i0e(const Operand& x) {
  return operation("i0e", {x}, [&] {
    const auto formula = [](const Tensor& value) {
      return scaled_bessel(abs(value), fitting::i0e_far, [](const Tensor& near) {
        return fitted(near, fitting::i0e_near) / (1 + near);
      });
    };
    return pointwise("i0e", formula, as_real_floating(x));
  });
}

Tensor i1e(const Operand& x) {
  return operation("i1e", {x}, [&] {
    const auto formula = [](const Tensor& value) {
      const Tensor y =
          scaled_bessel(unsigned_part(value), fitting::i1e_far, [](const Tensor& near) {
            return fitted(near, fitting::i1e_near) * (near / square(1 + near));
          });
      return where(value < 0, -y, y);
    };
    return pointwise("i1e", formula, as_real_floating(x));
  });
}

}  // namespace gradfuse::special
