#include "autodiff/rules.h"

#include <gradfuse/elementwise.h>
#include <gradfuse/shape.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "ir/view.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/apply.h"
#include "runtime/values.h"

// A rule must be right for all sizes, so it compares none: it applies views as primitives.
namespace gradfuse::detail {
namespace {

using In = const RuleInput&;

Tensor pass_on(In in) { return in.g; }
Tensor negate(In in) { return -in.g; }
Tensor cast_back(In in) { return cast(in.g, in.type.dtype); }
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
// Not from the result, whose sum with 1 has lost its digits where it is small.
Tensor of_expm1(In in) { return in.g * exp(in.operands[0]); }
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
Tensor of_modulus(In in) { return -in.g * floor_divide(in.operands[0], in.operands[1]); }

/// Where the exponent is 0, so is the slope. The power beside it must then stay finite, but keep
/// its own slope in the exponent if it has one.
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

/// It is 0 at the origin. The point is first brought near the unit circle, where its squares fit.
Tensor of_angle(In in) {
  const Tensor size = detach(maximum(abs(in.operands[0]), abs(in.operands[1])));
  const Tensor unit = where(logical_and(size > 0, isfinite(size)), size, 1);
  const Tensor y = in.operands[0] / unit;
  const Tensor x = in.operands[1] / unit;
  const Tensor radius = square(x) + square(y);
  return in.g * ((in.position == 0 ? x : -y) / where(radius == 0, HUGE_VAL, radius)) / unit;
}

/// For an elementwise rule of several steps. In 16 bits, those may leave the range where the
/// gradient does not.
template <Tensor (*Gradient)(In)>
Tensor wide(In in) {
  if (itemsize(in.type.dtype) != 2) return Gradient(in);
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

/// Nothing where operand `Low` is below the other, and half at a tie.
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
  return with_shape(apply(Prim::Sum, {in.g}, {.axes = repeated}), in.type.shape);
}

Tensor of_permute(In in) {
  return apply(Prim::Permute, {in.g}, {.axes = inverse(in.attributes.axes)});
}

Tensor of_slice(In in) {
  const Attributes& at = in.attributes;
  const Dim after = in.type.shape[at.axis()] - at.sizes[0] - at.sizes[1];
  return padded(in.g, at.axis(), at.sizes[0], after);
}

Tensor of_part(In in) {
  const Shape& lengths = in.attributes.sizes;
  Dim start = 0;
  for (size_t i = 0; i < in.position; ++i) start += lengths[i];
  return sliced(in.g, in.attributes.axis(), start, lengths[in.position]);
}

Tensor of_flip(In in) { return flipped(in.g, in.attributes.axis()); }

Tensor of_window(In in) {
  const Attributes& at = in.attributes;
  return apply(Prim::OverlapAdd, {in.g},
               {.axes = at.axes, .sizes = {in.type.shape[at.axis()], at.sizes[2], at.sizes[3]}});
}

Tensor of_overlap_add(In in) {
  const Attributes& at = in.attributes;
  const Shape& shape = in.type.shape;
  return apply(
      Prim::Window, {in.g},
      {.axes = at.axes, .sizes = {shape[at.axis()], shape.back(), at.sizes[1], at.sizes[2]}});
}

/// A reduction's result, repeated along the axes that it removed.
Tensor spread(const Tensor& reduced, In in) {
  Shape kept = in.type.shape;
  for (const int64_t axis : in.attributes.axes) kept[static_cast<size_t>(axis)] = 1;
  return apply(Prim::Expand, {with_shape(reduced, kept)}, {.sizes = in.type.shape});
}

Tensor of_sum(In in) { return spread(in.g, in); }

Tensor of_extreme(In in) {
  const DType working = working_dtype(in.type.dtype);
  const Tensor chosen = cast(in.operands[0] == spread(in.result, in), working);
  const Tensor ties = apply(Prim::Sum, {chosen}, {.axes = in.attributes.axes});
  return cast(chosen * spread(cast(in.g, working) / ties, in), in.type.dtype);
}

Tensor of_first_max(In in) {
  const Tensor& x = in.operands[0];
  Tensor order = constant({int32}, false);
  for (const int64_t axis : in.attributes.axes) {
    order =
        order * x.size(axis) + cast(positions_along(x.shape(), static_cast<size_t>(axis)), int32);
  }
  const Tensor ties = where(logical_or(x == spread(in.result, in), isnan(x)), order, INT32_MAX);
  const Tensor first = apply(Prim::Min, {ties}, {.axes = in.attributes.axes});
  return where(ties == spread(first, in), spread(in.g, in), 0);
}

/// The product of all the others, which no division would give at a zero.
Tensor of_prod(In in) {
  const size_t axis = in.attributes.axis();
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
  return convolve_transposed(in.g, in.operands[1], in.attributes.axes, image_of(in));
}

/// A convolution in which the batch and the channels swap roles, and so do strides and dilations.
Tensor of_filters(In in) {
  Axes steps = in.attributes.axes;
  std::rotate(steps.begin(), steps.begin() + steps.size() / 2, steps.end());
  const Tensor swapped =
      apply(Prim::Convolve, {transpose(in.operands[0], 1, 2), transpose(in.g, 1, 2)},
            {.axes = steps, .sizes = image_of(in)});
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
  const Tensor turns = positions_along(index.shape(), in.attributes.axis());
  const Tensor last =
      apply(Prim::Scatter, {constant({int64, in.g.shape()}, false), index, turns}, in.attributes);
  return where(apply(Prim::Gather, {last, index}, in.attributes) == turns, of_updates(in), 0);
}

Tensor lower_triangle(const Tensor& x) { return where(diagonal_numbers(x.shape()) <= 0, x, 0); }

Tensor of_right_side(In in) {
  return apply(Prim::Solve, {transposed(in.operands[0]), in.g}, in.attributes);
}
Tensor of_matrix(In in) { return -times_matrix(of_right_side(in), transposed(in.result)); }
Tensor of_side_of_triangle(In in) { return solve_upper(transposed(in.operands[0]), in.g); }
Tensor of_triangle(In in) {
  return lower_triangle(-times_matrix(of_side_of_triangle(in), transposed(in.result)));
}

/// As in PyTorch, this is the gradient among symmetric matrices.
Tensor of_cholesky(In in) {
  const Tensor upper = transposed(in.result);
  const Tensor inner = times_matrix(upper, lower_triangle(in.g));
  const Tensor symmetric =
      where(diagonal_numbers(in.type.shape) <= 0, inner, transposed(inner)) * 0.5;
  return solve_upper(upper, transposed(solve_upper(upper, symmetric)));
}

Tensor of_log_det(In in) {
  const Tensor& a = in.operands[0];
  const Tensor of_logarithm = unsqueeze(sliced(in.g, in.g.shape().size() - 1, 1, 1), -1);
  return broadcast_to(of_logarithm, a.shape()) *
         apply(Prim::Solve, {transposed(a), identity_like(a)}, {.axes = 0});
}

struct Row {
  Prim prim;
  std::array<Rule, 3> operands = {};
};

// clang-format off
constexpr std::array<Row, prim_count> table = {{
  {Prim::Input}, {Prim::Constant}, {Prim::Size}, {Prim::Iota},
  {Prim::Alias,       {{{pass_on}}}},
  {Prim::Detach},
  {Prim::Reassigned,  {{{}, {pass_on}}}},
  {Prim::Contiguous,  {{{pass_on}}}},
  {Prim::Cast,        {{{cast_back}}}},
  {Prim::Neg,         {{{negate}}}},
  {Prim::Abs,         {{{of_abs, First}}}},
  {Prim::Relu,        {{{of_relu, Own}}}},
  {Prim::Sqrt,        {{{of_sqrt, Own}}}},
  {Prim::Floor,       {{{flat}}}},
  {Prim::Round,       {{{flat}}}},
  {Prim::Exp,         {{{of_exp, Own}}}},
  {Prim::Expm1,       {{{wide<of_expm1>, First}}}},
  {Prim::Log,         {{{over<0>, First}}}},
  {Prim::Log1p,       {{{wide<of_log1p>, First}}}},
  {Prim::Sin,         {{{of_sin, First}}}},
  {Prim::Cos,         {{{of_cos, First}}}},
  {Prim::Tan,         {{{wide<of_tan>, Own}}}},
  {Prim::Asin,        {{{wide<of_asin>, First}}}},
  {Prim::Acos,        {{{wide<of_acos>, First}}}},
  {Prim::Sinh,        {{{wide<of_sinh>, First}}}},
  {Prim::Cosh,        {{{wide<of_cosh>, First}}}},
  {Prim::Tanh,        {{{wide<of_tanh>, Own}}}},
  {Prim::Erf,         {{{wide<of_erf>, First}}}},
  {Prim::Sigmoid,     {{{wide<of_sigmoid>, Own}}}},
  {Prim::Add,         {{{pass_on}, {pass_on}}}},
  {Prim::Sub,         {{{pass_on}, {negate}}}},
  {Prim::Mul,         {{{times<1>, Second}, {times<0>, First}}}},
  {Prim::Div,         {{{over<1>, Second}, {wide<of_divisor>, Second | Own}}}},
  {Prim::FloorDivide, {{{flat}, {flat}}}},
  {Prim::Remainder,   {{{pass_on}, {wide<of_modulus>, Both}}}},
  {Prim::Pow,         {{{wide<of_base>, Both}, {wide<of_exponent>, Both | Own}}}},
  {Prim::Atan2,       {{{wide<of_angle>, Both}, {wide<of_angle>, Both}}}},
  {Prim::Maximum,     {{{unless_below<0>, Both}, {unless_below<1>, Both}}}},
  {Prim::Minimum,     {{{unless_below<1>, Both}, {unless_below<0>, Both}}}},
  {Prim::Equal}, {Prim::NotEqual}, {Prim::Less}, {Prim::LessEqual}, {Prim::And}, {Prim::Or}, {Prim::Not},
  {Prim::Where,       {{{}, {if_true, First}, {if_false, First}}}},
  {Prim::RandomBits}, {Prim::CheckIndex},
  {Prim::Expand,      {{{of_expand}}}},
  {Prim::Permute,     {{{of_permute}}}},
  {Prim::Reshape,     {{{reshape_back}}}},
  {Prim::Slice,       {{{of_slice}}}},
  {Prim::Flip,        {{{of_flip}}}},
  {Prim::Window,      {{{of_window}}}},
  {Prim::Sum,         {{{of_sum}}}},
  {Prim::Max,         {{{of_extreme, First | Own}}}},
  {Prim::Min,         {{{of_extreme, First | Own}}}},
  {Prim::FirstMax,    {{{of_first_max, First | Own}}}},
  {Prim::Prod,        {{{of_prod, First}}}},
  {Prim::Contract,    {{{of_left_factor, Second}, {of_right_factor, First}}}},
  {Prim::Convolve,    {{{of_image, Second}, {of_filters, First}}}},
  {Prim::Gather,      {{{of_gather, Second}}}},
  {Prim::ScatterAdd,  {{{pass_on}, {}, {of_updates, Second}}}},
  {Prim::Scatter,     {{{of_overwritten, Second}, {}, {of_replacements, Second}}}},
  {Prim::Concat,      {{{of_part}}}},
  {Prim::OverlapAdd,  {{{of_overlap_add}}}},
  {Prim::CumSum,      {{{of_cumsum}}}},
  {Prim::Recurrence,  {{{of_multiplier, First | Own}, {of_term, First}}}},
  {Prim::ArgSort},
  {Prim::Cholesky,    {{{of_cholesky, Own}}}},
  {Prim::Solve,       {{{of_matrix, First | Own}, {of_right_side, First}}}},
  {Prim::SolveLower,  {{{of_triangle, First | Own}, {of_side_of_triangle, First}}}},
  {Prim::LogDet,      {{{of_log_det, First}}}},
  {Prim::Barrier,     {{{pass_on}}}},
  {Prim::Call}, {Prim::Result},
}};
// clang-format on

static_assert(std::ranges::adjacent_find(table, std::greater_equal(), &Row::prim) == table.end(),
              "the table needs one row for each primitive, in order");

}  // namespace

const Rule* find_rule(Prim prim, size_t operand) {
  const Rule& rule =
      table[static_cast<size_t>(prim)].operands[info(prim).arity == variadic ? 0 : operand];
  return rule.gradient ? &rule : nullptr;
}

}  // namespace gradfuse::detail
