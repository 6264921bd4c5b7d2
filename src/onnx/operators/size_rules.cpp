// What operators do to tensors of sizes. Those that only move elements need no rule, and have one
// here only because they are so common.

#include <bit>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

using MaybeSizes = std::optional<SizeTensor>;
using SizePair = Dim (*)(const Dim&, const Dim&);

/// Null unless the input is there, and its elements are exact.
const SizeTensor* exact_sizes(const Call& call, size_t input) {
  const SizeTensor* sizes =
      call.has(input) && !call.value(input).narrow() ? call.value(input).sizes() : nullptr;
  return sizes && std::has_single_bit(static_cast<uint64_t>(sizes->divisor)) ? sizes : nullptr;
}

const SizeTensor* whole_sizes(const Call& call, size_t input) {
  const SizeTensor* sizes = exact_sizes(call, input);
  return sizes && sizes->divisor == 1 ? sizes : nullptr;
}

/// Whether the dtype holds the size exactly. Exporters use no narrower one for sizes.
bool holds_size(DType dtype, const Dim& size) {
  const int digits = info(dtype).digits;
  if (dtype == bool_ || dtype == int64) return true;
  return digits >= 24 && info(dtype).kind != DTypeKind::Unsigned && !is_complex(dtype) &&
         hint(size) < int64_t{1} << digits && hint(size) > -(int64_t{1} << digits);
}

MaybeSizes if_exact(SizeTensor sizes) {
  const auto holds = [&](const Dim& size) { return holds_size(sizes.dtype, size); };
  const bool is_exact = sizes.divisor < 1 << 20 && std::ranges::all_of(sizes.elements, holds);
  return is_exact ? MaybeSizes(std::move(sizes)) : std::nullopt;
}

/// Applies `combine` at each position of operands that have one shape, or one element.
template <class Combine, class... Each>
MaybeSizes zip_sizes(std::optional<DType> dtype, const Combine& combine, const Each*... operands) {
  if ((!operands || ...)) return std::nullopt;
  const std::array all = {operands...};
  const SizeTensor* widest = *std::ranges::max_element(all, {}, [](const SizeTensor* each) {
    return std::pair(each->elements.size() != 1, each->shape.size());
  });
  for (const SizeTensor* each : all) {
    const bool repeats = each->elements.size() == 1 && each->shape.size() <= widest->shape.size();
    if (!repeats && each->shape != widest->shape) return std::nullopt;
  }
  SizeTensor result{dtype.value_or(all.back()->dtype), widest->shape};
  for (size_t i = 0; i < widest->elements.size(); ++i)
    result.elements.push_back(combine(operands->elements[i % operands->elements.size()]...));
  return if_exact(std::move(result));
}

template <SizePair Combine>
MaybeSizes of_two(const Call& call) {
  if (call.inputs().size() != 2) return std::nullopt;
  return zip_sizes({}, Combine, whole_sizes(call, 0), whole_sizes(call, 1));
}

template <class Compare>
MaybeSizes compare_sizes(const Call& call) {
  const auto compare = [](const Dim& a, const Dim& b) { return Dim(Compare()(a, b) ? 1 : 0); };
  return zip_sizes(bool_, compare, whole_sizes(call, 0), whole_sizes(call, 1));
}

Dim toward_zero(const Dim& a, const Dim& b) { return (a < 0) == (b < 0) ? a / b : -(-a / b); }
Dim sum_of(const Dim& a, const Dim& b) { return a + b; }
Dim difference_of(const Dim& a, const Dim& b) { return a - b; }
Dim larger_of(const Dim& a, const Dim& b) { return std::max(a, b); }
Dim smaller_of(const Dim& a, const Dim& b) { return std::min(a, b); }

MaybeSizes multiply_sizes(const Call& call) {
  const SizeTensor *a = exact_sizes(call, 0), *b = exact_sizes(call, 1);
  MaybeSizes result = zip_sizes({}, std::multiplies(), a, b);
  if (!result) return result;
  result->divisor = a->divisor * b->divisor;
  return if_exact(std::move(*result));
}

MaybeSizes divide_sizes(const Call& call) {
  const SizeTensor *a = exact_sizes(call, 0), *b = whole_sizes(call, 1);
  if (!a || !b || std::ranges::any_of(b->elements, [](const Dim& size) { return is(size, 0); }))
    return std::nullopt;
  if (!is_floating_point(a->dtype)) return zip_sizes({}, toward_zero, a, b);
  if (b->elements.size() != 1 || b->is_symbolic() || b->elements[0] < 0) return std::nullopt;
  MaybeSizes result = zip_sizes({}, [](const Dim& x, const Dim&) { return x; }, a, b);
  if (!result) return result;
  result->divisor = checked_multiply(a->divisor, hint(b->elements[0]));
  return if_exact(std::move(*result));
}

MaybeSizes remainder_of_sizes(const Call& call) {
  const SizeTensor *a = whole_sizes(call, 0), *b = whole_sizes(call, 1);
  if (!a || is_floating_point(a->dtype)) return std::nullopt;
  const bool truncates = call.flag("fmod");
  const auto left = [&](const Dim& x, const Dim& y) {
    return truncates ? x - toward_zero(x, y) * y : x % y;
  };
  return zip_sizes({}, left, a, b);
}

/// `round` gets each element and the divisor.
MaybeSizes rounded_sizes(const Call& call, std::optional<DType> dtype, SizePair round) {
  const SizeTensor* sizes = call.value(0).narrow() ? nullptr : call.value(0).sizes();
  const auto whole = [&](const Dim& x) {
    return sizes->divisor == 1 ? x : round(x, sizes->divisor);
  };
  return zip_sizes(dtype, whole, sizes);
}

MaybeSizes cast_sizes(const Call& call, const ElementType& type) {
  const SizeTensor* sizes = call.value(0).sizes();
  if (!sizes || !type.dtype || type.bits != 0) return std::nullopt;
  if (type.dtype == sizes->dtype && !call.value(0).narrow()) return *sizes;
  if (type.dtype == bool_)
    return zip_sizes(bool_, [](const Dim& x) { return Dim(x != 0 ? 1 : 0); }, sizes);
  if (is_floating_point(*type.dtype) && sizes->divisor != 1) return std::nullopt;
  return rounded_sizes(call, type.dtype, toward_zero);
}

MaybeSizes gather_sizes(const Call& call) {
  const SizeTensor *from = call.value(0).sizes(), *indices = whole_sizes(call, 1);
  if (!from || !indices || from->shape.size() != 1 || call.axis(0) != 0) return std::nullopt;
  SizeTensor result{from->dtype, indices->shape, {}, from->divisor};
  for (const Dim& index : indices->elements)
    result.elements.push_back(
        from->elements[from_front(index.specialize(), from->elements.size())]);
  return result;
}

MaybeSizes unsqueeze_sizes(const Call& call) {
  const SizeTensor* from = call.value(0).sizes();
  const Shape axes = call.sizes(1, "axes").value_or(Shape());
  if (!from || !from->shape.empty() || (axes != Shape{0} && axes != Shape{-1})) return std::nullopt;
  return SizeTensor{from->dtype, {1}, from->elements, from->divisor};
}

MaybeSizes concat_sizes(const Call& call) {
  SizeTensor result{call.value(0).dtype()};
  for (size_t i = 0; i < call.inputs().size(); ++i) {
    const SizeTensor* part = whole_sizes(call, i);
    if (!part || part->shape.size() != 1 || result.elements.size() > most_host_elements)
      return std::nullopt;
    result.elements.append(part->elements.begin(), part->elements.end());
  }
  result.shape = result.elements.size();
  return call.axis({}) == 0 ? MaybeSizes(std::move(result)) : std::nullopt;
}

/// A vector of few elements, each of which `element` gives from its position.
MaybeSizes listed_sizes(DType dtype, const Dim& count, FunctionRef<Dim(int64_t)> element) {
  if (count.is_symbolic() || hint(count) > most_host_elements || hint(count) < 0)
    return std::nullopt;
  SizeTensor result{dtype, hint(count)};
  for (int64_t i = 0; i < hint(count); ++i) result.elements.push_back(element(i));
  return if_exact(std::move(result));
}

MaybeSizes repeated_size(const SizeTensor* value, const Shape& shape) {
  if (!value || value->elements.size() != 1 || value->divisor != 1 || value->shape.size() > 1 ||
      shape.size() != 1)
    return std::nullopt;
  return listed_sizes(value->dtype, shape[0], [&](int64_t) { return value->elements[0]; });
}

MaybeSizes range_of_sizes(const Call& call) {
  if (!whole_sizes(call, 0) || !whole_sizes(call, 1) || !whole_sizes(call, 2)) return std::nullopt;
  const Dim start = call.size(0), step = call.size(2);
  return listed_sizes(call.value(0).dtype(), -((start - call.size(1)) / step),
                      [&](int64_t i) { return start + step * i; });
}

template <SizePair Combine>
MaybeSizes reduce_sizes(const Call& call) {
  const SizeTensor* from = whole_sizes(call, 0);
  if (!from || from->shape.size() != 1 || from->elements.empty() ||
      call.flag("noop_with_empty_axes"))
    return std::nullopt;
  Dim total = from->elements[0];
  for (const Dim& size : std::span(from->elements).subspan(1)) total = Combine(total, size);
  return if_exact({from->dtype, call.flag("keepdims", true) ? Axes{1} : Axes(), {total}});
}

Dim product_of(const Dim& a, const Dim& b) { return a * b; }

constexpr auto size_rules = std::to_array<std::pair<std::string_view, SizeRule>>({
    {"Abs",
     [](const Call& c) {
       return zip_sizes({}, [](const Dim& x) { return x < 0 ? -x : x; }, whole_sizes(c, 0));
     }},
    {"Add", of_two<sum_of>},
    {"And", of_two<smaller_of>},
    {"Cast", [](const Call& c) { return cast_sizes(c, element_type(c.integer("to"))); }},
    {"CastLike", [](const Call& c) { return cast_sizes(c, c.value(1).type()); }},
    {"Ceil",
     [](const Call& c) { return rounded_sizes(c, {}, [](const Dim& a, const Dim& b) { return -(-a / b); }); }},
    {"Concat", concat_sizes},
    {"ConstantOfShape",
     [](const Call& c) {
       const auto* value = c.step().find<Value>("value");
       return repeated_size(value && !value->narrow() ? value->sizes() : nullptr, c.sizes(0));
     }},
    {"Div", divide_sizes},
    {"Equal", compare_sizes<std::equal_to<>>},
    {"Expand", [](const Call& c) { return repeated_size(whole_sizes(c, 0), c.sizes(1)); }},
    {"Floor",
     [](const Call& c) { return rounded_sizes(c, {}, [](const Dim& a, const Dim& b) { return a / b; }); }},
    {"Gather", gather_sizes},
    {"Greater", compare_sizes<std::greater<>>},
    {"GreaterOrEqual", compare_sizes<std::greater_equal<>>},
    {"Less", compare_sizes<std::less<>>},
    {"LessOrEqual", compare_sizes<std::less_equal<>>},
    {"Max", of_two<larger_of>},
    {"Min", of_two<smaller_of>},
    {"Mod", remainder_of_sizes},
    {"Mul", multiply_sizes},
    {"Neg", [](const Call& c) { return zip_sizes({}, std::negate(), whole_sizes(c, 0)); }},
    {"Not",
     [](const Call& c) { return zip_sizes({}, [](const Dim& x) { return 1 - x; }, whole_sizes(c, 0)); }},
    {"Or", of_two<larger_of>},
    {"Range", range_of_sizes},
    {"ReduceMax", reduce_sizes<larger_of>},
    {"ReduceMin", reduce_sizes<smaller_of>},
    {"ReduceProd", reduce_sizes<product_of>},
    {"ReduceSum", reduce_sizes<sum_of>},
    {"Sub", of_two<difference_of>},
    {"Unsqueeze", unsqueeze_sizes},
    {"Where",
     [](const Call& c) {
       const auto choose = [](const Dim& is_first, const Dim& a, const Dim& b) {
         return is_first != 0 ? a : b;
       };
       return zip_sizes({}, choose, whole_sizes(c, 0), whole_sizes(c, 1), whole_sizes(c, 2));
     }},
});

static_assert(std::ranges::is_sorted(size_rules, {},
                                     &std::pair<std::string_view, SizeRule>::first));

}  // namespace

SizeRule size_rule(std::string_view name) {
  const auto* found =
      std::ranges::lower_bound(size_rules, name, {}, &std::pair<std::string_view, SizeRule>::first);
  return found != size_rules.end() && found->first == name ? found->second : nullptr;
}

}  // namespace gradfuse::detail::importer
