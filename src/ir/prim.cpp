#include "ir/prim.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/diagnostics.h"
#include "core/number.h"

namespace gradfuse::detail {
namespace {

// Public operations check their arguments first and say more. These checks stand behind them.
void need(bool holds, std::string_view what, OperandTypes in) {
  if (holds) return;
  std::string got;
  for (const TensorType* type : in) got += fmt::format("{}{}", got.empty() ? "" : " and ", *type);
  fail<ShapeError>("a primitive needs {}, but got {}", what, got.empty() ? "no operands" : got);
}

bool has_axis(const TensorType& type, const Attributes& attributes) {
  return attributes.axes.size() == 1 && attributes.axis() < type.rank();
}

TensorType declared(OperandTypes, const Attributes& at) { return {at.dtype, at.sizes}; }

TensorType size(OperandTypes in, const Attributes& at) {
  need(at.sizes.size() == 1, "one size", in);
  return {int64, {}};
}

TensorType iota(OperandTypes in, const Attributes& at) { return {size(in, at).dtype, at.sizes}; }

TensorType any(OperandTypes in, const Attributes&) {
  need(same(*in.front(), *in.back()), "operands of one type", in);
  return *in[0];
}

TensorType numeric(OperandTypes in, const Attributes& at) {
  need(in[0]->dtype != bool_, "numbers", in);
  return any(in, at);
}

TensorType floating(OperandTypes in, const Attributes& at) {
  need(is_floating_point(in[0]->dtype), "floating-point numbers", in);
  return any(in, at);
}

template <DType Required>
TensorType only(OperandTypes in, const Attributes& at) {
  need(in[0]->dtype == Required, to_string(Required), in);
  return any(in, at);
}

TensorType comparison(OperandTypes in, const Attributes& at) {
  return {bool_, numeric(in, at).shape};
}

TensorType cast(OperandTypes in, const Attributes& at) { return {at.dtype, in[0]->shape}; }

TensorType where(OperandTypes in, const Attributes& at) {
  need(in[0]->dtype == bool_ && same(in[0]->shape, in[1]->shape), "a mask of the same shape", in);
  return any(in.subspan(1), at);
}

TensorType check_index(OperandTypes in, const Attributes& at) {
  need(at.sizes.size() == 1 && at.axes.size() == 1, "a bound and a role", in);
  return only<int64>(in, at);
}

TensorType expand(OperandTypes in, const Attributes& at) {
  const auto stretches = [](const Dim& from, const Dim& to) {
    return is(from, 1) || same(from, to);
  };
  need(std::ranges::equal(in[0]->shape, at.sizes, stretches), "size 1 where it expands", in);
  return {in[0]->dtype, at.sizes};
}

TensorType permute(OperandTypes in, const Attributes& at) {
  need(at.axes.size() == in[0]->rank(), "one entry for each axis", in);
  TensorType out{in[0]->dtype};
  for (const int64_t axis : at.axes) {
    need(static_cast<size_t>(axis) < in[0]->rank() && std::ranges::count(at.axes, axis) == 1,
         "a permutation of its axes", in);
    out.shape.push_back(in[0]->shape[static_cast<size_t>(axis)]);
  }
  return out;
}

TensorType reshape(OperandTypes in, const Attributes& at) {
  // Symbolic counts may be equal by a guard alone, which a graph does not hold.
  const Dim difference = in[0]->numel() - product(at.sizes);
  need(difference.is_symbolic() || is(difference, 0), "the same number of elements", in);
  return {in[0]->dtype, at.sizes};
}

TensorType slice(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at) && at.sizes.size() == 2, "an axis, a start and a length", in);
  TensorType out = *in[0];
  const Dim after = out.shape[at.axis()] - at.sizes[0] - at.sizes[1];
  for (const Dim& part : {at.sizes[0], at.sizes[1], after}) {
    need(part.is_symbolic() || hint(part) >= 0, "a range inside its axis", in);
  }
  out.shape[at.axis()] = at.sizes[1];
  return out;
}

TensorType reduction(OperandTypes in, const Attributes& at) {
  TensorType out = numeric(in, at);
  for (size_t i = at.axes.size(), limit = out.rank(); i-- > 0;) {
    need(static_cast<size_t>(at.axes[i]) < limit, "its own axes in rising order", in);
    limit = static_cast<size_t>(at.axes[i]);
    out.shape.erase_at(limit);
  }
  return out;
}

TensorType contract(OperandTypes in, const Attributes&) {
  const size_t rank = in[0]->rank();
  need(rank >= 2 && in[1]->rank() == rank && in[0]->dtype != bool_, "numbers of one rank", in);
  TensorType right = *in[0];
  right.shape[rank - 2] = in[0]->shape.back();
  right.shape.back() = in[1]->shape.back();
  need(same(right, *in[1]), "equal dtypes, batch sizes and inner sizes", in);
  right.shape[rank - 2] = in[0]->shape[rank - 2];
  return right;
}

TensorType gather(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at) && has_axis(*in[1], at) && in[1]->dtype == int64,
       "an axis and int64 indices", in);
  TensorType out = *in[0];
  out.shape[at.axis()] = in[1]->shape[at.axis()];
  need(same(out.shape, in[1]->shape), "equal sizes off its axis", in);
  return out;
}

TensorType scatter_add(OperandTypes in, const Attributes& at) {
  need(same(gather(in.first(2), at), *in[2]), "one update for each index", in);
  return numeric(in.first(1), at);
}

TensorType pad(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at) && at.sizes.size() == 2, "an axis and two widths", in);
  for (const Dim& width : at.sizes) {
    need(width.is_symbolic() || hint(width) >= 0, "widths that are not negative", in);
  }
  TensorType out = *in[0];
  out.shape[at.axis()] = out.shape[at.axis()] + at.sizes[0] + at.sizes[1];
  return out;
}

using enum PrimKind;

// clang-format off
constexpr std::array<PrimInfo, prim_count> table = {{
  // prim             name           kind         arity attributes cost signature
  {Prim::Input,      "input",       Source,      0, true,   0, declared},
  {Prim::Constant,   "constant",    Source,      0, true,   0, declared},
  {Prim::Size,       "size",        Source,      0, true,   0, size},
  {Prim::Iota,       "iota",        Source,      0, true,   0, iota},
  {Prim::Alias,      "alias",       Identity,    1, false,  0, any},
  {Prim::Detach,     "detach",      Identity,    1, false,  0, any},
  {Prim::Reassigned, "reassigned",  Identity,    2, false,  0, any},
  {Prim::Contiguous, "contiguous",  Identity,    1, false,  0, any},
  {Prim::Cast,       "cast",        Elementwise, 1, true,   1, cast},
  {Prim::Neg,        "neg",         Elementwise, 1, false,  1, numeric},
  {Prim::Abs,        "abs",         Elementwise, 1, false,  1, numeric},
  {Prim::Relu,       "relu",        Elementwise, 1, false,  1, numeric},
  {Prim::Sqrt,       "sqrt",        Elementwise, 1, false, 20, floating},
  {Prim::Exp,        "exp",         Elementwise, 1, false, 20, floating},
  {Prim::Log,        "log",         Elementwise, 1, false, 35, floating},
  {Prim::Tanh,       "tanh",        Elementwise, 1, false, 35, floating},
  {Prim::Add,        "add",         Elementwise, 2, false,  1, numeric},
  {Prim::Sub,        "sub",         Elementwise, 2, false,  1, numeric},
  {Prim::Mul,        "mul",         Elementwise, 2, false,  1, numeric},
  {Prim::Div,        "div",         Elementwise, 2, false, 12, floating},
  {Prim::Maximum,    "maximum",     Elementwise, 2, false,  3, numeric},
  {Prim::Minimum,    "minimum",     Elementwise, 2, false,  3, numeric},
  {Prim::Equal,      "equal",       Elementwise, 2, false,  1, comparison},
  {Prim::NotEqual,   "not_equal",   Elementwise, 2, false,  1, comparison},
  {Prim::Less,       "less",        Elementwise, 2, false,  1, comparison},
  {Prim::LessEqual,  "less_equal",  Elementwise, 2, false,  1, comparison},
  {Prim::And,        "and",         Elementwise, 2, false,  1, only<bool_>},
  {Prim::Or,         "or",          Elementwise, 2, false,  1, only<bool_>},
  {Prim::Not,        "not",         Elementwise, 1, false,  1, only<bool_>},
  {Prim::Where,      "where",       Elementwise, 3, false,  1, where},
  {Prim::RandomBits, "random_bits", Elementwise, 2, false, 90, only<int64>},
  {Prim::CheckIndex, "check_index", Elementwise, 1, true,   6, check_index},
  {Prim::Expand,     "expand",      View,        1, true,   0, expand},
  {Prim::Permute,    "permute",     View,        1, true,   0, permute},
  {Prim::Reshape,    "reshape",     View,        1, true,   0, reshape},
  {Prim::Slice,      "slice",       View,        1, true,   0, slice},
  {Prim::Sum,        "sum",         Reduction,   1, true,   3, reduction},
  {Prim::Max,        "max",         Reduction,   1, true,   3, reduction},
  {Prim::Min,        "min",         Reduction,   1, true,   3, reduction},
  {Prim::Contract,   "contract",    Other,       2, false,  1, contract},
  {Prim::Gather,     "gather",      Other,       2, true,   8, gather},
  {Prim::ScatterAdd, "scatter_add", Other,       3, true,  16, scatter_add},
  {Prim::Pad,        "pad",         Other,       1, true,   4, pad},
  // A graph types these two itself, from the callee.
  {Prim::Call,       "call",        Other,       0, true,   0, nullptr},
  {Prim::Result,     "result",      Other,       1, true,   0, nullptr},
}};
// clang-format on

static_assert(std::ranges::adjacent_find(table, std::greater_equal(), &PrimInfo::prim) ==
                  table.end(),
              "the table needs one row for each primitive, in order");

}  // namespace

bool same(const Attributes& a, const Attributes& b) {
  return a.dtype == b.dtype && a.axes == b.axes && same(a.sizes, b.sizes) &&
         a.value.index() == b.value.index() && bits_of(a.value) == bits_of(b.value) &&
         a.callee == b.callee;
}

const PrimInfo& info(Prim prim) { return table[static_cast<size_t>(prim)]; }

TensorType result_type(Prim prim, OperandTypes operands, const Attributes& attributes) {
  const PrimInfo& row = info(prim);
  need(row.signature && operands.size() == row.arity, "another number of operands", operands);
  return row.signature(operands, attributes);
}

void raise_bad_index(IndexRole role, int64_t index, int64_t bound) {
  fail<IndexError>("each {} must be in [0, {}), but got {}",
                   role == IndexRole::Label ? "label" : "index", bound, index);
}

}  // namespace gradfuse::detail
