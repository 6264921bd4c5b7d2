#include "ops/linalg/matrices.h"
#include "ops/moments.h"
#include "ops/toolkit.h"

namespace gradfuse::linalg {

using namespace detail;

namespace {

/// In the norms, the settings are the result's dtype and then the axes.
Tensor euclidean_norm(Inputs in, Settings settings) {
  const Axes axes(settings.begin() + 1, settings.end());
  const Moments moments = about_zero(in[0], axes);
  return cast(without_axes(root_of(moments.squares) / moments.scale, axes),
              static_cast<DType>(settings[0]));
}

/// A p-norm, whose second input is p. Each row is first divided by the magnitude with the largest
/// power, so that no power overflows. Zeros stay out of the powers, whose slopes may be infinite
/// there.
template <Prim Extreme>
Tensor norm_of_order(Inputs in, Settings settings) {
  const Axes axes(settings.begin() + 1, settings.end());
  const Tensor sizes = abs(cast(in[0], float64));
  const Tensor extreme = apply(Extreme, {detach(sizes)}, attr::Reduce{axes});
  const Tensor unit = where(logical_and(extreme > 0, isfinite(extreme)), extreme, 1);
  const Tensor ratios = sizes / keep_axes(unit, sizes.shape(), axes, true);
  const double power_of_zero = Extreme == Prim::Max ? 0 : HUGE_VAL;
  const Tensor total =
      sum(where(ratios == 0, power_of_zero, pow(where(ratios == 0, 1, ratios), in[1])), axes);
  const Tensor zero = total == power_of_zero;
  return cast(where(zero, 0, pow(where(zero, 1, total), 1 / in[1]) * unit),
              static_cast<DType>(settings[0]));
}

Tensor norm_of_matrices(const Tensor& x, const NormOrder& order) {
  const double* number = std::get_if<double>(&order);
  if (!number)
    return std::get<MatrixNorm>(order) == MatrixNorm::Nuclear ? sum(svdvals(x), -1)
                                                              : vector_norm(x, {-2, -1});
  const double size = std::abs(*number);
  if (size != 1 && size != 2 && size != HUGE_VAL)
    fail(
        "the order of a matrix norm must be \"fro\", \"nuc\", or 1, 2 or infinity of either sign, "
        "but got {}",
        *number);
  const Tensor candidates = size == 2 ? svdvals(x) : sum(abs(x), size == 1 ? -2 : -1);
  return *number > 0 ? (is_zero(candidates.size(-1)) ? sum(candidates, -1) : amax(candidates, -1))
                     : amin(candidates, -1);
}

/// In `dtype` if that is given, which must hold the values.
Tensor for_norm(const Operand& x, std::optional<DType> dtype) {
  const Tensor value = x.tensor();
  if (!is_complex(value.dtype())) require_floating(value);
  if (dtype && promote_types(*dtype, value.dtype()) != *dtype)
    fail<DTypeError>("the dtype must hold the values of {}, but got {}", type_of(value), *dtype);
  return cast(value, dtype.value_or(value.dtype()));
}

}  // namespace

Tensor vector_norm(const Operand& x, const Axes& dim, const VectorNormOptions& options) {
  return operation("vector_norm", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    if (is_complex(value.dtype()))
      return vector_norm(abs(for_norm(value, options.dtype)), dim, {options.ord, options.keepdim});
    require_floating(value);
    const DType dtype = options.dtype.value_or(value.dtype());
    if (promote_types(dtype, value.dtype()) != dtype)
      fail<DTypeError>("the dtype must hold the values of {}, but got {}", type_of(value), dtype);
    const double order = options.ord;
    if (std::isinf(order))
      return cast((order > 0 ? amax : amin)(abs(value), dim, {options.keepdim}), dtype);
    if (order == 1) return sum(abs(value), dim, {options.keepdim, dtype});
    if (order == 0) return cast(sum(value != 0, dim, {options.keepdim}), dtype);
    const Axes axes = sorted_axes(dim, value.shape().size());
    if (order < 0) require_elements(value, axes);
    Axes settings = axes;
    settings.insert_at(0, static_cast<int64_t>(dtype));
    const CompositeBody body = order == 2  ? euclidean_norm
                               : order > 0 ? norm_of_order<Prim::Max>
                                           : norm_of_order<Prim::Min>;
    const Tensor norm =
        composite("vector_norm", body, {value, constant({float64}, order)}, settings);
    return keep_axes(norm, value.shape(), axes, options.keepdim);
  });
}

Tensor matrix_norm(const Operand& a, const MatrixNormOptions& options) {
  return operation("matrix_norm", {a, options}, [&] {
    const Tensor value = for_norm(a, options.dtype);
    const Axes axes = options.dim.empty() ? Axes{-2, -1} : options.dim;
    if (value.dim() < 2 || axes.size() != 2)
      fail<ShapeError>("needs two axes of {}, but got {}", type_of(value), axes.size());
    const Axes sorted = sorted_axes(axes, value.shape().size());
    return keep_axes(norm_of_matrices(movedim(value, axes, {-2, -1}), options.ord), value.shape(),
                     sorted, options.keepdim);
  });
}

Tensor norm(const Operand& a, const NormOptions& options) {
  return operation("linalg_norm", {a, options}, [&] {
    const Tensor value = for_norm(a, options.dtype);
    if (!options.ord) return vector_norm(value, options.dim, {.keepdim = options.keepdim});
    const size_t count = options.dim.empty() ? value.shape().size() : options.dim.size();
    if (count == 2) return matrix_norm(value, {*options.ord, options.dim, options.keepdim});
    const double* number = std::get_if<double>(&*options.ord);
    if (count != 1 || !number)
      fail<ShapeError>("this order needs {}two axes of {}, but got {}", number ? "one or " : "",
                       type_of(value), count);
    return vector_norm(value, options.dim, {*number, options.keepdim});
  });
}

Tensor cond(const Operand& a, const CondOptions& options) {
  return operation("linalg_cond", {a, options}, [&] {
    if (const double* number = std::get_if<double>(&options.p); number && std::abs(*number) == 2) {
      const Tensor values = svdvals(a);
      return select(values, -1, *number > 0 ? 0 : -1) / select(values, -1, *number > 0 ? -1 : 0);
    }
    const auto [inverse, info] = inv_ex(a);
    return where(info == 0, matrix_norm(a, {options.p}) * matrix_norm(inverse, {options.p}),
                 HUGE_VAL);
  });
}

}  // namespace gradfuse::linalg
