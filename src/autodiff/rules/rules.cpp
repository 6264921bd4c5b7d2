#include "autodiff/rules/rules.h"

#include <gradfuse/ops/complex.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "autodiff/rules/batching.h"
#include "autodiff/rules/decompositions.h"
#include "autodiff/rules/tangents.h"
#include "ir/view.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/special/incomplete_gamma.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

// A rule must be right for all sizes, so it may not compare them. That is why rules apply view
// primitives directly: the public operations check sizes, which would record guards.
namespace gradfuse::detail {
namespace {

using In = const RuleInput&;

Tensor pass_on(In in) { return in.g; }
Tensor negate(In in) { return -in.g; }
Tensor cast_back(In in) { return cast_dropping_imag(in.g, in.type.dtype); }
Tensor of_abs(In in) { return in.g * sign(in.operands[0]); }
Tensor of_relu(In in) { return where(in.result <= 0, 0, in.g); }
Tensor of_sqrt(In in) { return in.g / (in.result * 2); }
Tensor of_exp(In in) { return in.g * in.result; }
Tensor of_tanh(In in) { return in.g * (1 - square(in.result)); }
Tensor of_sigmoid(In in) { return in.g * (in.result * (1 - in.result)); }
Tensor of_divisor(In in) { return -in.g * (in.result / in.operands[1]); }
Tensor if_true(In in) { return where(in.operands[0], in.g, 0); }
Tensor if_false(In in) { return where(in.operands[0], 0, in.g); }
Tensor reshape_back(In in) { return with_shape(in.g, in.type.shape); }
Tensor flat(In in) { return constant(in.type, false); }
// The slope is also `result + 1`, but that sum loses its digits when the result is close to -1.
Tensor of_expm1(In in) { return in.g * exp(in.operands[0]); }
Tensor of_log2(In in) { return in.g / (in.operands[0] * std::numbers::ln2); }
Tensor of_log1p(In in) { return in.g / (in.operands[0] + 1); }
Tensor of_sin(In in) { return in.g * cos(in.operands[0]); }
Tensor of_cos(In in) { return -in.g * sin(in.operands[0]); }
Tensor of_tan(In in) { return in.g * (1 + square(in.result)); }
Tensor of_asin(In in) { return in.g * rsqrt((1 - in.operands[0]) * (1 + in.operands[0])); }
Tensor of_acos(In in) { return -of_asin(in); }
Tensor of_sinh(In in) { return in.g * cosh(in.operands[0]); }
Tensor of_cosh(In in) { return in.g * sinh(in.operands[0]); }
Tensor of_erf(In in) {
  return in.g * (2 * std::numbers::inv_sqrtpi * exp(-square(in.operands[0])));
}
// The gradient of a complex number has that of each part as its own part, as in PyTorch.
Tensor of_real_part(In in) { return real(in.g); }
Tensor of_imaginary_part(In in) { return imag(in.g); }
Tensor of_imag(In in) { return apply(Prim::Complex, {constant(type_of(in.g), false), in.g}); }
Tensor of_concentration(In in) {
  return in.g * slope_of_log_gamma_sample(in.operands[0], in.result);
}

Tensor of_modulus(In in) { return -in.g * floor_divide(in.operands[0], in.operands[1]); }

/// The slope of x^y in x is y * x^(y - 1), which must be 0 where y is 0. If 1 / x is not finite
/// there, x is replaced by 1 to avoid 0 * inf. Any other x is kept, so that second derivatives in y
/// stay right.
Tensor of_base(In in) {
  const Tensor& x = in.operands[0];
  const Tensor& y = in.operands[1];
  const Tensor singular = logical_and(y == 0, logical_not(isfinite(1 / x)));
  return in.g * (y * pow(where(singular, 1, x), y - 1));
}

Tensor of_exponent(In in) {
  const Tensor& x = in.operands[0];
  return in.g * (in.result * log(where(logical_and(x == 0, in.operands[1] >= 0), 1, x)));
}

/// The gradient of `atan2`, taken to be 0 at the origin. The point is first scaled to near the unit
/// circle, so that its squares neither overflow nor underflow.
Tensor of_angle(In in) {
  const Tensor size = detach(maximum(abs(in.operands[0]), abs(in.operands[1])));
  const Tensor unit = where(logical_and(size > 0, isfinite(size)), size, 1);
  const Tensor y = in.operands[0] / unit;
  const Tensor x = in.operands[1] / unit;
  const Tensor radius = square(x) + square(y);
  return in.g * ((in.position == 0 ? x : -y) / where(radius == 0, HUGE_VAL, radius)) / unit;
}

/// Computes an elementwise rule in `float32` if its values are 16-bit floats. The intermediate
/// values of a rule with several steps may overflow 16 bits even though the gradient fits.
template <Tensor (*Gradient)(In)>
Tensor wide(In in) {
  if (!is_narrow_float(in.type.dtype)) return Gradient(in);
  RuleInput own = in;
  own.g = widened(in.g);
  if (in.result.defined()) own.result = widened(in.result);
  for (Tensor& operand : own.operands) {
    if (operand.defined()) operand = widened(operand);
  }
  return cast(Gradient(own), in.type.dtype);
}

template <size_t Operand>
Tensor times(In in) {
  return in.g * in.operands[Operand];
}

template <size_t Operand>
Tensor over(In in) {
  return in.g / in.operands[Operand];
}

/// For `maximum` and `minimum`. The gradient is 0 where operand number `Low` is below the other,
/// and is halved at a tie.
template <size_t Low>
Tensor unless_below(In in) {
  const Tensor& low = in.operands[Low];
  const Tensor& high = in.operands[1 - Low];
  return where(low < high, 0, where(low == high, in.g * 0.5, in.g));
}

Tensor of_expand(In in) {
  Axes repeated;
  for (size_t axis = 0; axis < in.type.rank(); ++axis) {
    if (!same(in.type.shape[axis], in.g.shape()[axis])) repeated.push_back(int64_t(axis));
  }
  return with_shape(apply(Prim::Sum, {in.g}, attr::Reduce{repeated}), in.type.shape);
}

Tensor of_permute(In in) {
  return apply(Prim::Permute, {in.g},
               attr::Permute{inverse(in.attributes.as<attr::Permute>().axes)});
}

Tensor of_slice(In in) {
  const auto& [axis, start, length] = in.attributes.as<attr::Slice>();
  return padded(in.g, axis, start, in.type.shape[axis] - start - length);
}

Tensor of_part(In in) {
  const size_t axis = in.attributes.axis();
  return sliced(in.g, axis, in.start, in.type.shape[axis]);
}

Tensor of_flip(In in) { return flipped(in.g, in.attributes.axis()); }

Tensor of_window(In in) {
  const auto& at = in.attributes.as<attr::Window>();
  return apply(Prim::OverlapAdd, {in.g},
               attr::OverlapAdd{at.axis, in.type.shape[at.axis], at.step, at.dilation});
}

Tensor of_overlap_add(In in) {
  const auto& at = in.attributes.as<attr::OverlapAdd>();
  const Shape& shape = in.type.shape;
  return apply(Prim::Window, {in.g},
               attr::Window{at.axis, shape[at.axis], shape.back(), at.step, at.dilation});
}

/// A reduction's result, repeated along the axes that it removed.
Tensor spread(const Tensor& reduced, In in) {
  Shape kept = in.type.shape;
  for (const int64_t axis : in.attributes.as<attr::Reduce>().axes)
    kept[static_cast<size_t>(axis)] = 1;
  return apply(Prim::Expand, {with_shape(reduced, kept)}, attr::NewShape{in.type.shape});
}

Tensor of_sum(In in) { return spread(in.g, in); }

Tensor of_extreme(In in) {
  const DType working = working_dtype(in.type.dtype);
  const Tensor chosen = cast(in.operands[0] == spread(in.result, in), working);
  const Tensor ties = apply(Prim::Sum, {chosen}, in.attributes);
  return cast(chosen * spread(cast(in.g, working) / ties, in), in.type.dtype);
}

Tensor of_first_max(In in) {
  const Tensor& x = in.operands[0];
  Tensor order = constant({int32}, false);
  for (const int64_t axis : in.attributes.as<attr::Reduce>().axes) {
    order =
        order * x.size(axis) + cast(positions_along(x.shape(), static_cast<size_t>(axis)), int32);
  }
  const Tensor ties = where(logical_or(x == spread(in.result, in), isnan(x)), order, INT32_MAX);
  const Tensor first = apply(Prim::Min, {ties}, in.attributes);
  return where(ties == spread(first, in), spread(in.g, in), 0);
}

/// Each element's slope is the product of all the others. It comes from running products, because
/// dividing the result by the element would fail at a zero.
Tensor of_prod(In in) {
  const auto axis = static_cast<size_t>(in.attributes.as<attr::Reduce>().axes[0]);
  const auto of_earlier = [&](const Tensor& x) {
    return running_product(shifted(x, axis, true), axis);
  };
  const Tensor x = cast(in.operands[0], float64);
  const Tensor others = of_earlier(x) * flipped(of_earlier(flipped(x, axis)), axis);
  return cast(spread(cast(in.g, float64), in) * others, in.type.dtype);
}

Tensor of_cumsum(In in) {
  const size_t axis = in.attributes.axis();
  return flipped(apply(Prim::CumSum, {flipped(in.g, axis)}, in.attributes), axis);
}

/// The same recurrence, run backwards.
Tensor of_term(In in) {
  const size_t axis = in.attributes.axis();
  const Tensor factors = shifted(flipped(in.operands[0], axis), axis, false);
  return flipped(apply(Prim::Recurrence, {factors, flipped(in.g, axis)}, in.attributes), axis);
}

Tensor of_multiplier(In in) { return of_term(in) * shifted(in.result, in.attributes.axis(), true); }

Tensor times_matrix(const Tensor& a, const Tensor& b) { return apply(Prim::Contract, {a, b}); }

Tensor of_left_factor(In in) { return times_matrix(in.g, transposed(in.operands[1])); }
Tensor of_right_factor(In in) { return times_matrix(transposed(in.operands[0]), in.g); }

Shape image_of(In in) { return {in.type.shape.begin() + 3, in.type.shape.end()}; }

Tensor of_image(In in) {
  const auto& at = in.attributes.as<attr::Convolve>();
  return convolve_transposed(in.g, in.operands[1], {at.strides, at.dilations, image_of(in)});
}

/// A convolution in which the batch and the channels swap roles, and so do strides and dilations.
Tensor of_filters(In in) {
  const auto& at = in.attributes.as<attr::Convolve>();
  const Tensor swapped =
      apply(Prim::Convolve, {transpose(in.operands[0], 1, 2), transpose(in.g, 1, 2)},
            attr::Convolve{at.dilations, at.strides, image_of(in)});
  return transpose(swapped, 1, 2);
}

Tensor of_gather(In in) {
  return apply(Prim::ScatterAdd, {constant(in.type, false), in.operands[1], in.g}, in.attributes);
}

Tensor of_updates(In in) { return apply(Prim::Gather, {in.g, in.operands[1]}, in.attributes); }

Tensor of_overwritten(In in) {
  const Tensor& index = in.operands[1];
  return apply(Prim::Scatter, {in.g, index, constant({in.type.dtype, index.shape()}, false)},
               in.attributes);
}

/// Only the last update for each place has an effect.
Tensor of_replacements(In in) {
  const Tensor& index = in.operands[1];
  if (is(index.shape()[in.attributes.axis()], 1)) return of_updates(in);
  const Tensor turns = positions_along(index.shape(), in.attributes.axis());
  const Tensor last =
      apply(Prim::Scatter, {constant({int64, in.g.shape()}, false), index, turns}, in.attributes);
  return where(apply(Prim::Gather, {last, index}, in.attributes) == turns, of_updates(in), 0);
}

Tensor lower_triangle(const Tensor& x) { return where(diagonal_numbers(x.shape()) <= 0, x, 0); }

Tensor of_right_side(In in) {
  const auto& [raises, is_transposed] = in.attributes.as<attr::Solve>();
  return apply(Prim::Solve, {transposed(in.operands[0]), in.g, in.operands[2], in.operands[3]},
               attr::Solve{raises, !is_transposed});
}
Tensor of_matrix(In in) { return times_matrix(-of_right_side(in), transposed(in.result)); }
Tensor of_side_of_triangle(In in) { return solve_upper(transposed(in.operands[0]), in.g); }
Tensor of_triangle(In in) {
  return lower_triangle(-times_matrix(of_side_of_triangle(in), transposed(in.result)));
}

/// As in PyTorch, the input is taken to be symmetric, so its gradient is symmetric too.
Tensor of_cholesky(In in) {
  const Tensor upper = transposed(in.result);
  const Tensor inner = times_matrix(upper, lower_triangle(in.g));
  const Tensor symmetric =
      where(diagonal_numbers(in.type.shape) <= 0, inner, transposed(inner)) * 0.5;
  return solve_upper(upper, transposed(solve_upper(upper, symmetric)));
}

/// The sign has no gradient.
Tensor of_log_det(In in) {
  if (!in.gradients[1].defined()) return {};
  const Tensor& a = in.operands[0];
  return broadcast_to(unsqueeze(unsqueeze(in.gradients[1], -1), -1), a.shape()) *
         apply(Prim::Solve, {transposed(a), identity_like(a), in.operands[1], in.operands[2]},
               attr::Solve{.raises = false, .is_transposed = true});
}

/// The row of an elementwise primitive. Its gradient rules serve forward mode too, since both modes
/// just multiply by the slope.
constexpr PrimRules elementwise(Prim prim, Linear linear, std::array<Rule, 3> gradients) {
  return {prim, linear, gradients, by_gradient_rule, with_same_attributes};
}

/// The row of a decomposition. Reverse mode transposes its one rule.
template <DecompositionRule Tangent>
constexpr PrimRules implicit(Prim prim) {
  return {prim,
          Linear::InNone,
          {{{[](In in) { return gradient_by(Tangent, in); }, First | Own}}},
          // NOLINTNEXTLINE(performance-*): the signature is that of a `TangentRule`.
          [](Prim, RuleInput in, const TensorType&, size_t result) {
            return tangent_by(Tangent, in, result);
          },
          with_same_attributes};
}

using enum Linear;

// clang-format off
constexpr std::array<PrimRules, prim_count> table = {{
  // The primitive, where it is linear, its gradients, its tangent, and its batched form.
  {Prim::Input,      InNone,        {}, nullptr, nullptr},
  {Prim::Constant,   InNone,        {}, nullptr, nullptr},
  {Prim::Size,       InNone,        {}, nullptr, nullptr},
  {Prim::Iota,       InNone,        {}, nullptr, nullptr},
  elementwise(Prim::Alias,       InAllTogether, {{{pass_on}}}),
  elementwise(Prim::Detach,      InAllTogether, {}),
  elementwise(Prim::Reassigned,  InAllTogether, {{{}, {pass_on}}}),
  elementwise(Prim::Contiguous,  InAllTogether, {{{pass_on}}}),
  elementwise(Prim::Cast,        InAllTogether, {{{cast_back}}}),
  elementwise(Prim::Neg,         InAllTogether, {{{negate}}}),
  elementwise(Prim::Abs,         InNone,        {{{of_abs, First}}}),
  elementwise(Prim::Relu,        InNone,        {{{of_relu, Own}}}),
  elementwise(Prim::Sqrt,        InNone,        {{{of_sqrt, Own}}}),
  elementwise(Prim::Floor,       InNone,        {{{flat}}}),
  elementwise(Prim::Round,       InNone,        {{{flat}}}),
  elementwise(Prim::Exp,         InNone,        {{{of_exp, Own}}}),
  elementwise(Prim::Expm1,       InNone,        {{{wide<of_expm1>, First}}}),
  elementwise(Prim::Log,         InNone,        {{{over<0>, First}}}),
  elementwise(Prim::Log2,        InNone,        {{{wide<of_log2>, First}}}),
  elementwise(Prim::Log1p,       InNone,        {{{wide<of_log1p>, First}}}),
  elementwise(Prim::Sin,         InNone,        {{{of_sin, First}}}),
  elementwise(Prim::Cos,         InNone,        {{{of_cos, First}}}),
  elementwise(Prim::Tan,         InNone,        {{{wide<of_tan>, Own}}}),
  elementwise(Prim::Asin,        InNone,        {{{wide<of_asin>, First}}}),
  elementwise(Prim::Acos,        InNone,        {{{wide<of_acos>, First}}}),
  elementwise(Prim::Sinh,        InNone,        {{{wide<of_sinh>, First}}}),
  elementwise(Prim::Cosh,        InNone,        {{{wide<of_cosh>, First}}}),
  elementwise(Prim::Tanh,        InNone,        {{{wide<of_tanh>, Own}}}),
  elementwise(Prim::Erf,         InNone,        {{{wide<of_erf>, First}}}),
  elementwise(Prim::Sigmoid,     InNone,        {{{wide<of_sigmoid>, Own}}}),
  elementwise(Prim::Add,         InAllTogether, {{{pass_on}, {pass_on}}}),
  elementwise(Prim::Sub,         InAllTogether, {{{pass_on}, {negate}}}),
  elementwise(Prim::Mul,         InEach,        {{{times<1>, Second}, {times<0>, First}}}),
  elementwise(Prim::Div,         InFirst,       {{{over<1>, Second}, {wide<of_divisor>, Second | Own}}}),
  elementwise(Prim::FloorDivide, InNone,        {{{flat}, {flat}}}),
  elementwise(Prim::Remainder,   InNone,        {{{pass_on}, {wide<of_modulus>, Both}}}),
  elementwise(Prim::Pow,         InNone,        {{{wide<of_base>, Both}, {wide<of_exponent>, Both | Own}}}),
  elementwise(Prim::Atan2,       InNone,        {{{wide<of_angle>, Both}, {wide<of_angle>, Both}}}),
  elementwise(Prim::Maximum,     InNone,        {{{unless_below<0>, Both}, {unless_below<1>, Both}}}),
  elementwise(Prim::Minimum,     InNone,        {{{unless_below<1>, Both}, {unless_below<0>, Both}}}),
  elementwise(Prim::Equal,       InNone,        {}),
  elementwise(Prim::NotEqual,    InNone,        {}),
  elementwise(Prim::Less,        InNone,        {}),
  elementwise(Prim::LessEqual,   InNone,        {}),
  elementwise(Prim::And,         InNone,        {}),
  elementwise(Prim::Or,          InNone,        {}),
  elementwise(Prim::Not,         InNone,        {}),
  elementwise(Prim::BitwiseAnd,  InNone,        {}),
  elementwise(Prim::BitwiseOr,   InNone,        {}),
  elementwise(Prim::BitwiseXor,  InNone,        {}),
  elementwise(Prim::ShiftLeft,   InNone,        {}),
  elementwise(Prim::ShiftRight,  InNone,        {}),
  elementwise(Prim::Where,       InAllTogether, {{{}, {if_true, First}, {if_false, First}}}),
  elementwise(Prim::RandomBits,  InNone,        {}),
  elementwise(Prim::CheckIndex,  InNone,        {}),
  {Prim::Complex,    InAllTogether, {{{of_real_part}, {of_imaginary_part}}}, nullptr, with_same_attributes},
  {Prim::Imag,       InAllTogether, {{{of_imag}}}, nullptr, with_same_attributes},

  {Prim::Expand,     InAllTogether, {{{of_expand}}}, nullptr, with_longer_shape},
  {Prim::Permute,    InAllTogether, {{{of_permute}}}, nullptr, batch_permutation},
  {Prim::Reshape,    InAllTogether, {{{reshape_back}}}, nullptr, with_longer_shape},
  {Prim::Slice,      InAllTogether, {{{of_slice}}}, nullptr, along_next_axis},
  {Prim::Flip,       InAllTogether, {{{of_flip}}}, nullptr, along_next_axis},
  {Prim::Window,     InAllTogether, {{{of_window}}}, nullptr, along_next_axis},
  {Prim::Sum,        InAllTogether, {{{of_sum}}}, nullptr, batch_reduction},
  {Prim::Max,        InNone,        {{{of_extreme, First | Own}}}, tangent_of_reduction, batch_reduction},
  {Prim::Min,        InNone,        {{{of_extreme, First | Own}}}, tangent_of_reduction, batch_reduction},
  {Prim::FirstMax,   InNone,        {{{of_first_max, First | Own}}}, tangent_of_reduction, batch_reduction},
  {Prim::Prod,       InNone,        {{{of_prod, First}}}, tangent_of_reduction, batch_reduction},
  {Prim::Contract,   InEach,        {{{of_left_factor, Second}, {of_right_factor, First}}}, by_linearity, batch_product},
  {Prim::Convolve,   InEach,        {{{of_image, Second}, {of_filters, First}}}, by_linearity, batch_product},
  {Prim::Gather,     InAllTogether, {{{of_gather, Second}}}, nullptr, batch_gather},
  {Prim::ScatterAdd, InAllTogether, {{{pass_on}, {}, {of_updates, Second}}}, nullptr, along_next_axis},
  {Prim::Scatter,    InAllTogether, {{{of_overwritten, Second}, {}, {of_replacements, Second}}}, nullptr, along_next_axis},
  {Prim::Concat,     InAllTogether, {{{of_part}}}, nullptr, along_next_axis},
  {Prim::OverlapAdd, InAllTogether, {{{of_overlap_add}}}, nullptr, along_next_axis},
  {Prim::CumSum,     InAllTogether, {{{of_cumsum}}}, nullptr, along_next_axis},
  {Prim::Recurrence, InSecond,      {{{of_multiplier, First | Own}, {of_term, First}}}, tangent_of_recurrence, along_next_axis},
  {Prim::ArgSort,    InNone,        {}, nullptr, with_same_attributes},
  {Prim::Cholesky,   InNone,        {{{of_cholesky, Own}}}, tangent_of_cholesky, with_same_attributes},
  {Prim::Lu,         InNone,        {}, nullptr, with_same_attributes},
  {Prim::Solve,      InSecond,      {{{of_matrix, First | Factors | Own}, {of_right_side, First | Factors}}}, tangent_of_solve, batch_solve},
  {Prim::SolveLower, InSecond,      {{{of_triangle, First | Own}, {of_side_of_triangle, First}}}, tangent_of_solve, batch_solve},
  {Prim::LogDet,     InNone,        {{{of_log_det, First}}}, tangent_of_log_det, with_same_attributes},
  implicit<tangent_of_eigh>(Prim::Eigh),
  implicit<tangent_of_eigvalsh>(Prim::Eigvalsh),
  implicit<tangent_of_eig>(Prim::Eig),
  implicit<tangent_of_svd>(Prim::Svd),
  implicit<tangent_of_svdvals>(Prim::Svdvals),
  implicit<tangent_of_qr>(Prim::Qr),
  implicit<tangent_of_lu>(Prim::LuFactor),
  implicit<tangent_of_pinv>(Prim::Pinv),
  elementwise(Prim::LogGammaSample, InNone, {{{of_concentration, First | Own}}}),

  {Prim::Barrier,    InAllTogether, {{{pass_on}}}, nullptr, with_same_attributes},
  {Prim::Call,       InNone,        {}, nullptr, nullptr},
  {Prim::Result,     InNone,        {}, nullptr, nullptr},
}};
// clang-format on

static_assert(std::ranges::adjacent_find(table, std::greater_equal(), &PrimRules::prim) ==
                  table.end(),
              "the table needs one row for each primitive, in order");

}  // namespace

const PrimRules& rules_of(Prim prim) { return table[static_cast<size_t>(prim)]; }

const Rule* find_rule(Prim prim, size_t operand) {
  const auto& rules = rules_of(prim).gradients;
  if (info(prim).arity == variadic) operand = 0;
  return operand < rules.size() && rules[operand].gradient ? &rules[operand] : nullptr;
}

}  // namespace gradfuse::detail
