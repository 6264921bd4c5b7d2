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

TensorType scatter(OperandTypes in, const Attributes& at) {
  need(same(gather(in.first(2), at), *in[2]), "one update for each index", in);
  return *in[0];
}

TensorType scatter_add(OperandTypes in, const Attributes& at) {
  numeric(in.first(1), at);
  return scatter(in, at);
}

TensorType concat(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at) && at.sizes.size() == in.size(), "an axis and each length", in);
  TensorType out = *in[0];
  Dim total = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    out.shape[at.axis()] = at.sizes[i];
    need(same(out, *in[i]), "equal dtypes, and equal sizes off its axis", in);
    total += at.sizes[i];
  }
  out.shape[at.axis()] = total;
  return out;
}

void need_windows_inside(const Dim& length, const Dim& count, const Dim& size, const Dim& step,
                         const Dim& dilation, OperandTypes in) {
  const Dim spare = length - 1 - (count - 1) * step - (size - 1) * dilation;
  need(hint(step) > 0 && hint(dilation) > 0 &&
           (spare.is_symbolic() || hint(spare) >= 0 || is(count * size, 0)),
       "windows inside its axis", in);
}

TensorType window(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at) && at.sizes.size() == 4, "an axis and the form of its windows", in);
  TensorType out = *in[0];
  need_windows_inside(out.shape[at.axis()], at.sizes[0], at.sizes[1], at.sizes[2], at.sizes[3], in);
  out.shape[at.axis()] = at.sizes[0];
  out.shape.push_back(at.sizes[1]);
  return out;
}

TensorType overlap_add(OperandTypes in, const Attributes& at) {
  TensorType out = numeric(in, at);
  need(has_axis(out, at) && at.axis() + 1 < out.rank() && at.sizes.size() == 3,
       "an axis and the form of its windows", in);
  need_windows_inside(at.sizes[0], out.shape[at.axis()], out.shape.back(), at.sizes[1], at.sizes[2],
                      in);
  out.shape[at.axis()] = at.sizes[0];
  out.shape.pop_back();
  return out;
}

TensorType convolve(OperandTypes in, const Attributes& at) {
  const Shape& x = in[0]->shape;
  const Shape& w = in[1]->shape;
  const size_t rank = at.sizes.size();
  need(x.size() == rank + 3 && w.size() == rank + 3 && at.axes.size() == 2 * rank, "one rank", in);
  need(
      in[0]->dtype == in[1]->dtype && in[0]->dtype != bool_ && same(x[0], w[0]) && same(x[2], w[2]),
      "numbers with equal dtypes, groups and channels", in);
  TensorType out{in[0]->dtype, {x[0], x[1], w[1]}};
  for (size_t i = 0; i < rank; ++i) {
    need_windows_inside(x[3 + i], at.sizes[i], w[3 + i], at.axes[i], at.axes[rank + i], in);
    out.shape.push_back(at.sizes[i]);
  }
  return out;
}

template <auto Signature>
TensorType on_axis(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at), "one of its axes", in);
  return Signature(in, at);
}

TensorType arg_sort(OperandTypes in, const Attributes& at) {
  need(in[0]->rank() > 0 && at.axes.size() == 1, "an axis and a direction", in);
  return {int64, numeric(in, at).shape};
}

/// That of the last operand, which has as many rows as the first one's square matrices.
TensorType matrices(OperandTypes in, const Attributes& at) {
  TensorType square = floating(in.last(1), at);
  need(square.rank() >= 2, "matrices", in);
  square.shape.back() = square.shape[square.rank() - 2];
  need(same(square, *in[0]), "square matrices, and as many rows beside them", in);
  return *in.back();
}

TensorType solve(OperandTypes in, const Attributes& at) {
  need(at.axes.size() == 1, "to know whether it raises", in);
  return matrices(in, at);
}

TensorType log_det(OperandTypes in, const Attributes& at) {
  TensorType out = matrices(in, at);
  out.shape.pop_back();
  out.shape.back() = 2;
  return out;
}

using enum PrimKind;

// clang-format off
constexpr std::array<PrimInfo, prim_count> table = {{
  // prim, name, kind, arity, whether it has attributes, cost, signature
  {Prim::Input,       "input",        Source,        0, true,    0, declared},
  {Prim::Constant,    "constant",     Source,        0, true,    0, declared},
  {Prim::Size,        "size",         Source,        0, true,    0, size},
  {Prim::Iota,        "iota",         Source,        0, true,    0, iota},
  {Prim::Alias,       "alias",        Identity,      1, false,   0, any},
  {Prim::Detach,      "detach",       Identity,      1, false,   0, any},
  {Prim::Reassigned,  "reassigned",   Identity,      2, false,   0, any},
  {Prim::Contiguous,  "contiguous",   Identity,      1, false,   0, any},
  {Prim::Cast,        "cast",         Elementwise,   1, true,    1, cast},
  {Prim::Neg,         "neg",          Elementwise,   1, false,   1, numeric},
  {Prim::Abs,         "abs",          Elementwise,   1, false,   1, numeric},
  {Prim::Relu,        "relu",         Elementwise,   1, false,   1, numeric},
  {Prim::Sqrt,        "sqrt",         Elementwise,   1, false,  20, floating},
  {Prim::Floor,       "floor",        Elementwise,   1, false,   8, floating},
  {Prim::Round,       "round",        Elementwise,   1, false,   6, floating},
  {Prim::Exp,         "exp",          Elementwise,   1, false,  20, floating},
  {Prim::Expm1,       "expm1",        Elementwise,   1, false,  22, floating},
  {Prim::Log,         "log",          Elementwise,   1, false,  35, floating},
  {Prim::Log1p,       "log1p",        Elementwise,   1, false,  50, floating},
  {Prim::Sin,         "sin",          Elementwise,   1, false,  40, floating},
  {Prim::Cos,         "cos",          Elementwise,   1, false,  40, floating},
  {Prim::Tan,         "tan",          Elementwise,   1, false,  50, floating},
  {Prim::Asin,        "asin",         Elementwise,   1, false,  40, floating},
  {Prim::Acos,        "acos",         Elementwise,   1, false,  40, floating},
  {Prim::Sinh,        "sinh",         Elementwise,   1, false,  45, floating},
  {Prim::Cosh,        "cosh",         Elementwise,   1, false,  35, floating},
  {Prim::Tanh,        "tanh",         Elementwise,   1, false,  35, floating},
  {Prim::Erf,         "erf",          Elementwise,   1, false,  40, floating},
  {Prim::Sigmoid,     "sigmoid",      Elementwise,   1, false,  35, floating},
  {Prim::Add,         "add",          Elementwise,   2, false,   1, numeric},
  {Prim::Sub,         "sub",          Elementwise,   2, false,   1, numeric},
  {Prim::Mul,         "mul",          Elementwise,   2, false,   1, numeric},
  {Prim::Div,         "div",          Elementwise,   2, false,  12, floating},
  {Prim::FloorDivide, "floor_divide", Elementwise,   2, false,  90, numeric},
  {Prim::Remainder,   "remainder",    Elementwise,   2, false,  70, numeric},
  {Prim::Pow,         "pow",          Elementwise,   2, false, 130, numeric},
  {Prim::Atan2,       "atan2",        Elementwise,   2, false,  40, floating},
  {Prim::Maximum,     "maximum",      Elementwise,   2, false,   3, numeric},
  {Prim::Minimum,     "minimum",      Elementwise,   2, false,   3, numeric},
  {Prim::Equal,       "equal",        Elementwise,   2, false,   1, comparison},
  {Prim::NotEqual,    "not_equal",    Elementwise,   2, false,   1, comparison},
  {Prim::Less,        "less",         Elementwise,   2, false,   1, comparison},
  {Prim::LessEqual,   "less_equal",   Elementwise,   2, false,   1, comparison},
  {Prim::And,         "and",          Elementwise,   2, false,   1, only<bool_>},
  {Prim::Or,          "or",           Elementwise,   2, false,   1, only<bool_>},
  {Prim::Not,         "not",          Elementwise,   1, false,   1, only<bool_>},
  {Prim::Where,       "where",        Elementwise,   3, false,   1, where},
  {Prim::RandomBits,  "random_bits",  Elementwise,   2, false,  90, only<int64>},
  {Prim::CheckIndex,  "check_index",  Elementwise,   1, true,    6, check_index},
  {Prim::Expand,      "expand",       View,          1, true,    0, expand},
  {Prim::Permute,     "permute",      View,          1, true,    0, permute},
  {Prim::Reshape,     "reshape",      View,          1, true,    0, reshape},
  {Prim::Slice,       "slice",        View,          1, true,    0, slice},
  {Prim::Flip,        "flip",         View,          1, true,    0, on_axis<any>},
  {Prim::Window,      "window",       View,          1, true,    0, window},
  {Prim::Sum,         "sum",          Reduction,     1, true,    3, reduction},
  {Prim::Max,         "max",          Reduction,     1, true,    3, reduction},
  {Prim::Min,         "min",          Reduction,     1, true,    3, reduction},
  {Prim::FirstMax,    "first_max",    Reduction,     1, true,    3, reduction},
  {Prim::Prod,        "prod",         Reduction,     1, true,    3, on_axis<reduction>},
  {Prim::Contract,    "contract",     Other,         2, false,   1, contract},
  {Prim::Convolve,    "convolve",     Other,         2, true,    1, convolve},
  {Prim::Gather,      "gather",       Other,         2, true,    8, gather},
  {Prim::ScatterAdd,  "scatter_add",  Other,         3, true,   16, scatter_add},
  {Prim::Scatter,     "scatter",      Other,         3, true,   12, scatter},
  {Prim::Concat,      "concat",       Other,         variadic, true,    2, concat},
  {Prim::OverlapAdd,  "overlap_add",  Other,         1, true,    4, overlap_add},
  {Prim::CumSum,      "cum_sum",      Other,         1, true,   10, on_axis<numeric>},
  {Prim::Recurrence,  "recurrence",   Other,         2, true,    6, on_axis<numeric>},
  {Prim::ArgSort,     "arg_sort",     Other,         1, true,  100, arg_sort},
  {Prim::Cholesky,    "cholesky",     Factorization, 1, false, 100, matrices},
  {Prim::Solve,       "solve",        Factorization, 2, true,  100, solve},
  {Prim::SolveLower,  "solve_lower",  Factorization, 2, false, 100, matrices},
  {Prim::LogDet,      "log_det",      Factorization, 1, false, 100, log_det},
  {Prim::Barrier,     "barrier",      Other,         1, false,   0, any},
  // A graph types these two itself, from the callee.
  {Prim::Call,        "call",         Other,         0, true,    0, nullptr},
  {Prim::Result,      "result",       Other,         1, true,    0, nullptr},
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
  need(row.signature && (row.arity == variadic ? !operands.empty() : operands.size() == row.arity),
       "another number of operands", operands);
  return row.signature(operands, attributes);
}

}  // namespace gradfuse::detail
