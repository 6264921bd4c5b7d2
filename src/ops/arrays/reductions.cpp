#include <gradfuse/detail/function_ref.h>
#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/complex.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <cmath>
#include <limits>

#include "ops/catalog/operation.h"
#include "ops/complex/functions.h"
#include "ops/moments.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/running.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// Integers are summed in 64 bits.
DType dtype_of_sum(DType dtype) { return dtype == uint64 ? dtype : promote_types(dtype, int64); }

Tensor as_number(const Tensor& x) { return x.dtype() == bool_ ? cast(x, uint8) : x; }

Tensor extreme(const char* name, Prim prim, const Operand& x, const Axes& dim,
               const ReduceOptions& options) {
  return operation(name, {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const Axes axes = sorted_axes(dim, value.shape().size());
    require_elements(value, axes);
    const Tensor result = cast(apply(prim, {as_number(value)}, attr::Reduce{axes}), value.dtype());
    return keep_axes(result, value.shape(), axes, options.keepdim);
  });
}

template <Prim Extreme>
Tensor first_extreme(Inputs inputs, Settings settings) {
  const Tensor x = as_number(detach(inputs[0]));
  const Axes axis = settings[0];
  const Tensor best = keep_axes(apply(Extreme, {x}, attr::Reduce{axis}), x.shape(), axis, true);
  const Tensor positions = positions_along(x.shape(), static_cast<size_t>(settings[0]));
  const Tensor found = is_floating_point(x.dtype()) ? logical_or(x == best, isnan(x)) : x == best;
  return amin(where(found, positions, std::numeric_limits<int64_t>::max()), axis);
}

Tensor arg_extreme(const char* name, CompositeBody body, const Operand& x,
                   std::optional<int64_t> dim, const ReduceOptions& options) {
  return operation(name, {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const Axes axes = sorted_axes(dim ? Axes(*dim) : Axes(), value.shape().size());
    require_elements(value, axes);
    const Tensor result = axes.size() == 1 ? composite(name, body, {value}, axes)
                                           : composite(name, body, {flatten(value)}, Axes(0));
    return keep_axes(result, value.shape(), axes, options.keepdim);
  });
}

/// The settings are the dtype, and then the axes.
template <bool Mean>
Tensor total(Inputs inputs, Settings settings) {
  const auto dtype = static_cast<DType>(settings[0]);
  const Axes axes(settings.begin() + 1, settings.end());
  const Tensor x = cast(inputs[0], dtype);
  if (dtype == bool_) return apply(Prim::Sum, {cast(x, int64)}, attr::Reduce{axes}) != 0;
  if (!Mean) return apply(Prim::Sum, {x}, attr::Reduce{axes});
  return on_each_part(x, [&](const Tensor& part) {
    return cast(average(part, axes, count_along(x, axes)), part.dtype());
  });
}

Tensor sum_or_mean(const char* name, CompositeBody body, const Tensor& x, DType dtype,
                   const Axes& dim, bool keepdim) {
  const Axes axes = sorted_axes(dim, x.shape().size());
  Axes settings = axes;
  settings.insert_at(0, static_cast<int64_t>(dtype));
  return keep_axes(composite(name, body, {x}, settings), x.shape(), axes, keepdim);
}

/// Two passes, so that a large mean costs no precision. The second input is the correction.
template <bool Root>
Tensor spread(Inputs in, Settings settings) {
  const Axes axes(settings.begin(), settings.end());
  const Tensor& x = in[0];
  const Moments moments = about_mean(x, axes);
  const Tensor& scale = moments.scale;
  const Tensor freedom = relu(count_along(x, axes) - cast(in[1], float64));
  Tensor result;
  if (Root) {
    result = root_of(moments.squares / freedom) / scale;
  } else {
    // The gradient comes from the unscaled formula, since one that went through the square of the
    // scale would overflow.
    const Tensor wide = cast(x, float64);
    const Tensor deviations =
        with_slope_of(moments.deviations() / scale, wide - mean(wide, axes, {.keepdim = true}));
    result = with_slope_of(moments.squares / freedom / scale / scale,
                           sum(square(deviations), axes, {.keepdim = true}) / freedom);
  }
  return cast(without_axes(result, axes), x.dtype());
}

Tensor var_or_std(const char* name, CompositeBody body, const Operand& x, const Axes& dim,
                  const VarianceOptions& given) {
  const VarianceOptions options = with_variables_read(given);
  return operation(name, {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    if (is_complex(value.dtype())) {
      const auto of = [&](const Tensor& part) {
        return var_or_std(name, body, part, dim, options);
      };
      return (body == spread<true> ? hypot : add)(of(real(value)), of(imag(value)));
    }
    require_floating(value);
    const Axes axes = sorted_axes(dim, value.shape().size());
    const Tensor correction = setting(value, "correction", options.correction);
    return keep_axes(composite(name, body, {value, correction}, axes), value.shape(), axes,
                     options.keepdim);
  });
}

Tensor log_of_sum(Inputs in, Settings settings) {
  const Axes axes(settings.begin(), settings.end());
  const Tensor x = widened(in[0]);
  const Tensor largest = apply(Prim::Max, {detach(x)}, attr::Reduce{axes});
  const Tensor shift = where(isfinite(largest), largest, 0);
  const Tensor total = sum(exp(x - keep_axes(shift, x.shape(), axes, true)), axes);
  // A row of nothing but -inf has a slope of 0, where the logarithm's would be infinite.
  const Tensor nothing = total == 0;
  return cast(where(nothing, -HUGE_VAL, log(where(nothing, 1, total)) + shift), in[0].dtype());
}

/// The gradient needs products of inner ranges of the elements, which may overflow even though the
/// running products fit. So it is taken in `float64`.
Tensor running_product_of(Inputs in, Settings axis) {
  const auto in_dtype = [&](DType dtype) {
    return cast(running_product(cast(in[0], dtype), static_cast<size_t>(axis[0])), in[0].dtype());
  };
  const Tensor plain = in_dtype(in[0].dtype());
  return is_floating_point(plain.dtype()) ? with_slope_of(plain, in_dtype(float64)) : plain;
}

/// `all` and `any`. They count elements instead of taking a minimum or a maximum, so that they work
/// on an axis of size 0.
template <bool All>
Tensor truth(Inputs in, Settings settings) {
  const Tensor count = sum(All ? in[0] == 0 : in[0] != 0, Axes(settings.begin(), settings.end()));
  return cast(All ? count == 0 : count != 0, in[0].dtype() == uint8 ? uint8 : bool_);
}

Tensor over_axes(const char* name, CompositeBody body, const Tensor& x, const Axes& dim,
                 bool keepdim) {
  const Axes axes = sorted_axes(dim, x.shape().size());
  return keep_axes(composite(name, body, {x}, axes), x.shape(), axes, keepdim);
}

/// Applies `work` to `x`, converted as for a sum.
Tensor accumulate(const Tensor& x, std::optional<DType> wanted,
                  FunctionRef<Tensor(const Tensor&)> work) {
  const DType dtype = wanted.value_or(dtype_of_sum(x.dtype()));
  return cast(work(cast(cast(x, dtype), dtype == bool_ ? int64 : dtype)), dtype);
}

Tensor cumulative(const char* name, Tensor (*scan)(const Tensor&, size_t), const Operand& x,
                  int64_t dim, const CumulativeOptions& options) {
  return operation(name, {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const size_t axis = wrap_axis(dim, value.shape().size());
    const auto work = [&](const Tensor& terms) { return scan(terms, axis); };
    return with_shape(accumulate(with_an_axis(value), options.dtype, work), value.shape());
  });
}

}  // namespace

Tensor sum(const Operand& x, const Axes& dim, const SumOptions& options) {
  return operation("sum", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const DType dtype = options.dtype.value_or(dtype_of_sum(value.dtype()));
    return sum_or_mean("sum", total<false>, value, dtype, dim, options.keepdim);
  });
}

Tensor mean(const Operand& x, const Axes& dim, const SumOptions& options) {
  return operation("mean", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const DType dtype = options.dtype.value_or(value.dtype());
    if (!is_inexact(dtype)) {
      fail<DTypeError>("needs a floating-point tensor or dtype, but got {}", dtype);
    }
    return sum_or_mean("mean", total<true>, value, dtype, dim, options.keepdim);
  });
}

Tensor amax(const Operand& x, const Axes& dim, const ReduceOptions& options) {
  return extreme("amax", Prim::Max, x, dim, options);
}

Tensor amin(const Operand& x, const Axes& dim, const ReduceOptions& options) {
  return extreme("amin", Prim::Min, x, dim, options);
}

Tensor argmax(const Operand& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme("argmax", first_extreme<Prim::Max>, x, dim, options);
}

Tensor argmin(const Operand& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme("argmin", first_extreme<Prim::Min>, x, dim, options);
}

Tensor var(const Operand& x, const Axes& dim, const VarianceOptions& options) {
  return var_or_std("var", spread<false>, x, dim, options);
}

Tensor std(const Operand& x, const Axes& dim, const VarianceOptions& options) {
  return var_or_std("std", spread<true>, x, dim, options);
}

Tensor logsumexp(const Operand& x, const Axes& dim, const ReduceOptions& options) {
  return operation("logsumexp", {x, dim, options}, [&] {
    return over_axes("logsumexp", log_of_sum, as_floating(x), dim, options.keepdim);
  });
}

Tensor any(const Operand& x, const Axes& dim, const ReduceOptions& options) {
  return operation("any", {x, dim, options}, [&] {
    return over_axes("any", truth<false>, x.tensor(), dim, options.keepdim);
  });
}

Tensor all(const Operand& x, const Axes& dim, const ReduceOptions& options) {
  return operation("all", {x, dim, options},
                   [&] { return over_axes("all", truth<true>, x.tensor(), dim, options.keepdim); });
}

Tensor prod(const Operand& x, std::optional<int64_t> dim, const SumOptions& options) {
  return operation("prod", {x, dim, options}, [&] {
    const Tensor value = x.tensor();
    const Axes axes = sorted_axes(dim ? Axes(*dim) : Axes(), value.shape().size());
    const auto work = [&](const Tensor& factors) {
      if (is_complex(factors.dtype()))
        return axes.size() == 1 ? complex_product(factors, static_cast<size_t>(axes[0]))
                                : complex_product(flatten(factors), 0);
      return axes.size() == 1 ? apply(Prim::Prod, {factors}, attr::Reduce{axes})
                              : apply(Prim::Prod, {flatten(factors)}, attr::Reduce{0});
    };
    return keep_axes(accumulate(value, options.dtype, work), value.shape(), axes, options.keepdim);
  });
}

Tensor cumsum(const Operand& x, int64_t dim, const CumulativeOptions& options) {
  const auto scan = [](const Tensor& terms, size_t axis) {
    return apply(Prim::CumSum, {terms}, attr::Along{axis});
  };
  return cumulative("cumsum", scan, x, dim, options);
}

Tensor cumprod(const Operand& x, int64_t dim, const CumulativeOptions& options) {
  const auto scan = [](const Tensor& factors, size_t axis) {
    if (is_complex(factors.dtype())) return running<mul>(factors, axis);
    return composite("cumprod", running_product_of, {factors}, Axes(axis));
  };
  return cumulative("cumprod", scan, x, dim, options);
}

}  // namespace gradfuse
