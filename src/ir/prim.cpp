#include "ir/prim.h"

#include <algorithm>
#include <array>
#include <functional>

#include "core/diagnostics.h"
#include "core/number.h"
#include "ir/graph.h"

namespace gradfuse::detail {
namespace {

// Public operations check their arguments first, with better messages. These checks catch what gets
// past them, such as a faulty rule or a damaged program file.
void need(bool holds, std::string_view what, OperandTypes in) {
  if (holds) return;
  std::string got;
  for (const TensorType* type : in) got += fmt::format("{}{}", got.empty() ? "" : " and ", *type);
  fail<ShapeError>("a primitive needs {}, but got {}", what, got.empty() ? "no operands" : got);
}

bool has_axis(const TensorType& type, const Attributes& attributes) {
  return attributes.axis() < type.rank();
}

TensorType input(OperandTypes, const Attributes& at) {
  return {at.as<attr::Input>().dtype, at.as<attr::Input>().shape};
}

TensorType literal(OperandTypes, const Attributes& at) {
  return {at.as<attr::Constant>().dtype, at.as<attr::Constant>().shape};
}

TensorType size(OperandTypes, const Attributes&) { return {int64, {}}; }

TensorType iota(OperandTypes, const Attributes& at) { return {int64, at.as<attr::Size>().size}; }

TensorType any(OperandTypes in, const Attributes&) {
  need(same(*in.front(), *in.back()), "operands of one type", in);
  return *in[0];
}

TensorType additive(OperandTypes in, const Attributes& at) {
  need(in[0]->dtype != bool_, "numbers", in);
  return any(in, at);
}

/// Operations that have no meaning for complex numbers leave it to this check.
void need_real(const TensorType& type) {
  if (is_complex(type.dtype)) fail<DTypeError>("needs real numbers, but got {}", type);
}

TensorType numeric(OperandTypes in, const Attributes& at) {
  need_real(*in[0]);
  return additive(in, at);
}

TensorType floating(OperandTypes in, const Attributes& at) {
  need_real(*in[0]);
  need(is_floating_point(in[0]->dtype), "floating-point numbers", in);
  return any(in, at);
}

TensorType integers(OperandTypes in, const Attributes& at) {
  need(is_integer(in[0]->dtype), "integers", in);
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

TensorType cast(OperandTypes in, const Attributes& at) {
  return {at.as<attr::Cast>().dtype, in[0]->shape};
}

TensorType from_parts(OperandTypes in, const Attributes& at) {
  const DType dtype = to_complex(in[0]->dtype);
  need(in[0]->dtype == to_real(dtype), "float32 or float64", in);
  return {dtype, any(in, at).shape};
}

TensorType part(OperandTypes in, const Attributes&) {
  need(is_complex(in[0]->dtype), "complex numbers", in);
  return {to_real(in[0]->dtype), in[0]->shape};
}

template <size_t Operand>
TensorType given(OperandTypes in, const Attributes&) {
  need(in[0]->rank() >= 2 && is_inexact(in[0]->dtype), "matrices", in);
  return *in[Operand];
}

TensorType where(OperandTypes in, const Attributes& at) {
  need(in[0]->dtype == bool_ && same(in[0]->shape, in[1]->shape), "a mask of the same shape", in);
  return any(in.subspan(1), at);
}

TensorType expand(OperandTypes in, const Attributes& at) {
  const Shape& shape = at.as<attr::NewShape>().shape;
  const auto stretches = [](const Dim& from, const Dim& to) {
    return is(from, 1) || same(from, to);
  };
  need(std::ranges::equal(in[0]->shape, shape, stretches), "size 1 where it expands", in);
  return {in[0]->dtype, shape};
}

TensorType permute(OperandTypes in, const Attributes& at) {
  const Axes& axes = at.as<attr::Permute>().axes;
  need(axes.size() == in[0]->rank(), "one entry for each axis", in);
  TensorType out{in[0]->dtype};
  for (const int64_t axis : axes) {
    need(static_cast<size_t>(axis) < in[0]->rank() && std::ranges::count(axes, axis) == 1,
         "a permutation of its axes", in);
    out.shape.push_back(in[0]->shape[static_cast<size_t>(axis)]);
  }
  return out;
}

TensorType reshape(OperandTypes in, const Attributes& at) {
  const Shape& shape = at.as<attr::NewShape>().shape;
  // Two symbolic counts may be equal only because of a guard. A graph does not hold its guards, so
  // a symbolic difference has to be accepted.
  const Dim difference = in[0]->numel() - product(shape);
  need(difference.is_symbolic() || is(difference, 0), "the same number of elements", in);
  return {in[0]->dtype, shape};
}

TensorType slice(OperandTypes in, const Attributes& at) {
  const auto& [axis, start, length] = at.as<attr::Slice>();
  need(has_axis(*in[0], at), "one of its axes", in);
  TensorType out = *in[0];
  const Dim after = out.shape[axis] - start - length;
  for (const Dim& part : {start, length, after}) {
    need(part.is_symbolic() || hint(part) >= 0, "a range inside its axis", in);
  }
  out.shape[axis] = length;
  return out;
}

template <auto Signature>
TensorType reduction(OperandTypes in, const Attributes& at) {
  const Axes& axes = at.as<attr::Reduce>().axes;
  TensorType out = Signature(in, at);
  for (size_t i = axes.size(), limit = out.rank(); i-- > 0;) {
    need(static_cast<size_t>(axes[i]) < limit, "its own axes in rising order", in);
    limit = static_cast<size_t>(axes[i]);
    out.shape.erase_at(limit);
  }
  return out;
}

TensorType product_of_one_axis(OperandTypes in, const Attributes& at) {
  need(at.as<attr::Reduce>().axes.size() == 1, "one of its axes", in);
  return reduction<numeric>(in, at);
}

TensorType contract(OperandTypes in, const Attributes&) {
  const size_t rank = in[0]->rank();
  need_real(*in[0]);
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
  additive(in.first(1), at);
  return scatter(in, at);
}

TensorType concat(OperandTypes in, const Attributes& at) {
  const auto& [axis, lengths] = at.as<attr::Concat>();
  need(has_axis(*in[0], at) && lengths.size() == in.size(), "an axis and each length", in);
  TensorType out = *in[0];
  Dim total = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    out.shape[axis] = lengths[i];
    need(same(out, *in[i]), "equal dtypes, and equal sizes off its axis", in);
    total += lengths[i];
  }
  out.shape[axis] = total;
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
  const auto& [axis, count, size, step, dilation] = at.as<attr::Window>();
  need(has_axis(*in[0], at), "one of its axes", in);
  TensorType out = *in[0];
  need_windows_inside(out.shape[axis], count, size, step, dilation, in);
  out.shape[axis] = count;
  out.shape.push_back(size);
  return out;
}

TensorType overlap_add(OperandTypes in, const Attributes& at) {
  const auto& [axis, length, step, dilation] = at.as<attr::OverlapAdd>();
  TensorType out = additive(in, at);
  need(has_axis(out, at) && axis + 1 < out.rank(), "an axis before the last", in);
  need_windows_inside(length, out.shape[axis], out.shape.back(), step, dilation, in);
  out.shape[axis] = length;
  out.shape.pop_back();
  return out;
}

TensorType convolve(OperandTypes in, const Attributes& at) {
  const auto& [strides, dilations, sizes] = at.as<attr::Convolve>();
  const Shape& x = in[0]->shape;
  const Shape& w = in[1]->shape;
  const size_t rank = sizes.size();
  need_real(*in[0]);
  need(x.size() == rank + 3 && w.size() == rank + 3 && strides.size() == rank &&
           dilations.size() == rank,
       "one rank", in);
  need(
      in[0]->dtype == in[1]->dtype && in[0]->dtype != bool_ && same(x[0], w[0]) && same(x[2], w[2]),
      "numbers with equal dtypes, groups and channels", in);
  TensorType out{in[0]->dtype, {x[0], x[1], w[1]}};
  for (size_t i = 0; i < rank; ++i) {
    need_windows_inside(x[3 + i], sizes[i], w[3 + i], strides[i], dilations[i], in);
    out.shape.push_back(sizes[i]);
  }
  return out;
}

template <auto Signature>
TensorType on_axis(OperandTypes in, const Attributes& at) {
  need(has_axis(*in[0], at), "one of its axes", in);
  return Signature(in, at);
}

TensorType arg_sort(OperandTypes in, const Attributes& at) {
  need(in[0]->rank() > 0, "an axis", in);
  return {int64, numeric(in, at).shape};
}

/// The result has the type of the last operand. The first operand must be square matrices with as
/// many rows as the last one has.
TensorType matrices(OperandTypes in, const Attributes& at) {
  TensorType square = floating(in.last(1), at);
  need(square.rank() >= 2, "matrices", in);
  square.shape.back() = square.shape[square.rank() - 2];
  need(same(square, *in[0]), "square matrices, and as many rows beside them", in);
  return *in.back();
}

TensorType one_for_each_row(OperandTypes in, const Attributes& at) {
  TensorType out{int64, matrices(in, at).shape};
  out.shape.pop_back();
  return out;
}

/// The last two operands must have the types of the factors and the pivots of the first.
void need_factors(OperandTypes in, const Attributes& at) {
  need(same(*in[0], *in[in.size() - 2]) && same(one_for_each_row(in.first(1), at), *in.back()),
       "the factors of its matrices", in);
}

TensorType factored_system(OperandTypes in, const Attributes& at) {
  need_factors(in, at);
  return matrices(in.first(2), at);
}

TensorType one_for_each_matrix(OperandTypes in, const Attributes& at) {
  need_factors(in, at);
  TensorType out = *in[0];
  out.shape.resize(out.rank() - 2);
  return out;
}

template <class T>
Attributes blank() {
  return T{};
}

template <class T, class... All>
constexpr size_t position_in(std::type_identity<std::variant<All...>>) {
  constexpr std::array is_it = {std::same_as<T, All>...};
  return static_cast<size_t>(std::ranges::find(is_it, true) - is_it.begin());
}

constexpr std::array<PrimInfo, prim_count> table = {{
#define ROW(is_lowered, name, Kind, arity, Struct, Fails, cost, ...)                          \
  {is_lowered,          name,                                                                 \
   PrimKind::Kind,      arity,                                                                \
   blank<attr::Struct>, position_in<attr::Struct>(std::type_identity<Attributes::Variant>()), \
   CanFail::Fails,      cost,                                                                 \
   {__VA_ARGS__}},
#define PRIMITIVE(Name, ...) ROW(false, __VA_ARGS__)
#define LOWERED(Name, ...) ROW(true, __VA_ARGS__)
#define ELEMENTWISE(Name, name, ...) PRIMITIVE(Name, name, Elementwise, __VA_ARGS__)
#define FACTORIZATION(Name, name, ...) PRIMITIVE(Name, name, Factorization, __VA_ARGS__)
#include "ir/primitives.inc"
}};

}  // namespace

const PrimInfo& info(Prim prim) { return table[static_cast<size_t>(prim)]; }

size_t count_results(Prim prim, const Attributes& attributes) {
  if (prim == Prim::Call) return attributes.as<attr::Call>().callee->graph().outputs.size();
  const auto& signatures = info(prim).signatures;
  return static_cast<size_t>(std::ranges::find(signatures, nullptr) - signatures.begin());
}

TensorType result_type(Prim prim, OperandTypes operands, const Attributes& attributes,
                       size_t position) {
  const PrimInfo& row = info(prim);
  need(row.signatures[position] &&
           (row.arity == variadic ? !operands.empty() : operands.size() == row.arity),
       "another number of operands", operands);
  need(attributes.variant().index() == row.attributes_index, "other attributes", operands);
  return row.signatures[position](operands, attributes);
}

}  // namespace gradfuse::detail
