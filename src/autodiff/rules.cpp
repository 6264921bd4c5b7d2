#include "autodiff/rules.h"

#include <gradfuse/elementwise.h>
#include <gradfuse/shape.h>

#include <algorithm>
#include <array>

#include "ops/operands.h"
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
Tensor of_divisor(In in) { return -in.g * (in.result / in.operands[1]); }
Tensor if_true(In in) { return where(in.operands[0], in.g, 0); }
Tensor if_false(In in) { return where(in.operands[0], 0, in.g); }
Tensor reshape_back(In in) { return with_shape(in.g, in.type.shape); }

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
  Axes inverse = in.attributes.axes;
  for (size_t i = 0; i < inverse.size(); ++i) inverse[size_t(in.attributes.axes[i])] = int64_t(i);
  return apply(Prim::Permute, {in.g}, {.axes = inverse});
}

Tensor of_slice(In in) {
  const Attributes& at = in.attributes;
  const Dim after = in.type.shape[at.axis()] - at.sizes[0] - at.sizes[1];
  return apply(Prim::Pad, {in.g}, {.axes = at.axes, .sizes = {at.sizes[0], after}});
}

Tensor of_pad(In in) {
  const Attributes& at = in.attributes;
  return apply(Prim::Slice, {in.g},
               {.axes = at.axes, .sizes = {at.sizes[0], in.type.shape[at.axis()]}});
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

Tensor of_left_factor(In in) {
  return apply(Prim::Contract, {in.g, transpose(in.operands[1], -1, -2)});
}

Tensor of_right_factor(In in) {
  return apply(Prim::Contract, {transpose(in.operands[0], -1, -2), in.g});
}

Tensor of_gather(In in) {
  return apply(Prim::ScatterAdd, {constant(in.type, false), in.operands[1], in.g}, in.attributes);
}

Tensor of_updates(In in) { return apply(Prim::Gather, {in.g, in.operands[1]}, in.attributes); }

struct Row {
  Prim prim;
  std::array<Rule, 3> operands = {};
};

// clang-format off
constexpr std::array<Row, prim_count> table = {{
  {Prim::Input}, {Prim::Constant}, {Prim::Size}, {Prim::Iota},
  {Prim::Alias,      {{{pass_on}}}},
  {Prim::Detach},
  {Prim::Reassigned, {{{}, {pass_on}}}},
  {Prim::Contiguous, {{{pass_on}}}},
  {Prim::Cast,       {{{cast_back}}}},
  {Prim::Neg,        {{{negate}}}},
  {Prim::Abs,        {{{of_abs, First}}}},
  {Prim::Relu,       {{{of_relu, Own}}}},
  {Prim::Sqrt,       {{{of_sqrt, Own}}}},
  {Prim::Exp,        {{{of_exp, Own}}}},
  {Prim::Log,        {{{over<0>, First}}}},
  {Prim::Tanh,       {{{of_tanh, Own}}}},
  {Prim::Add,        {{{pass_on}, {pass_on}}}},
  {Prim::Sub,        {{{pass_on}, {negate}}}},
  {Prim::Mul,        {{{times<1>, Second}, {times<0>, First}}}},
  {Prim::Div,        {{{over<1>, Second}, {of_divisor, Second | Own}}}},
  {Prim::Maximum,    {{{unless_below<0>, Both}, {unless_below<1>, Both}}}},
  {Prim::Minimum,    {{{unless_below<1>, Both}, {unless_below<0>, Both}}}},
  {Prim::Equal}, {Prim::NotEqual}, {Prim::Less}, {Prim::LessEqual},
  {Prim::And}, {Prim::Or}, {Prim::Not},
  {Prim::Where,      {{{}, {if_true, First}, {if_false, First}}}},
  {Prim::RandomBits}, {Prim::CheckIndex},
  {Prim::Expand,     {{{of_expand}}}},
  {Prim::Permute,    {{{of_permute}}}},
  {Prim::Reshape,    {{{reshape_back}}}},
  {Prim::Slice,      {{{of_slice}}}},
  {Prim::Sum,        {{{of_sum}}}},
  {Prim::Max,        {{{of_extreme, First | Own}}}},
  {Prim::Min,        {{{of_extreme, First | Own}}}},
  {Prim::Contract,   {{{of_left_factor, Second}, {of_right_factor, First}}}},
  {Prim::Gather,     {{{of_gather, Second}}}},
  {Prim::ScatterAdd, {{{pass_on}, {}, {of_updates, Second}}}},
  {Prim::Pad,        {{{of_pad}}}},
  {Prim::Call}, {Prim::Result},
}};
// clang-format on

static_assert(std::ranges::adjacent_find(table, std::greater_equal(), &Row::prim) == table.end(),
              "the table needs one row for each primitive, in order");

}  // namespace

const Rule* find_rule(Prim prim, size_t operand) {
  const Rule& rule = table[static_cast<size_t>(prim)].operands[operand];
  return rule.gradient ? &rule : nullptr;
}

}  // namespace gradfuse::detail
