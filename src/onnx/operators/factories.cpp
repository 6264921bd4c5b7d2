#include <cmath>

#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

Results run_constant(const Call& call) {
  const Step& step = call.step();
  for (const char* name : {"value", "sparse_value"}) {
    if (const auto* value = step.find<Value>(name)) return *value;
  }
  if (const auto* real = step.find<double>("value_float"))
    return Value::constant(tensor(static_cast<float>(*real)));
  if (const auto* reals = step.find<std::vector<double>>("value_floats"))
    return Value::constant(tensor(std::vector<float>(reals->begin(), reals->end())));
  if (const auto* integers = step.find<std::vector<int64_t>>("value_ints"))
    return Value::constant(tensor(*integers));
  return Value::constant(tensor(call.integer("value_int")));
}

const char* refuse_text_constant(const Step& step) {
  const auto is_text = [](const auto& setting) {
    return setting.first.starts_with("value_string");
  };
  return std::ranges::any_of(step.settings, is_text) ? "of strings" : nullptr;
}

Results run_constant_of_shape(const Call& call) {
  const auto* value = call.step().find<Value>("value");
  if (!value) return zeros(call.sizes(0), {float32});
  return Value(expand(reshape(value->tensor(), {}), call.sizes(0)), value->narrow());
}

Results run_range(const Call& call) {
  const DType dtype = call.value(0).dtype();
  const auto is_whole = [](const Value& value) {
    return value.sizes() && value.sizes()->divisor == 1;
  };
  if (is_integer(dtype) || std::ranges::all_of(call.inputs(), is_whole)) {
    const Dim start = call.size(0), step = call.size(2);
    const Dim count =
        std::max<Dim>(step == 1 ? call.size(1) - start : -((start - call.size(1)) / step), 0);
    return (step == 1 ? arange(start, start + count) : start + step * arange(count)).to(dtype);
  }
  const double start = call.real(0), step = call.real(2);
  const double count = std::ceil((call.real(1) - start) / step);
  if (!(count < 0x1p62))
    fail<ShapeError>("the range from {} in steps of {} has no end", start, step);
  const DType wide = dtype == float64 ? float64 : float32;
  return (start + step * arange(static_cast<int64_t>(std::max(count, 0.0))).to(wide)).to(dtype);
}

/// The attribute "dtype", or else the dtype of the first input, or else `float32`.
DType result_dtype(const Call& call) {
  return call.type("dtype", call.has(0) ? &call.value(0).type() : &element_type(float32))
      .dtype.value_or(float32);
}

Results run_eye_like(const Call& call) {
  const Tensor x = of_rank(call[0], 2, 2);
  return (arange(x.size(1)) - unsqueeze(arange(x.size(0)), 1) == call.integer("k", 0))
      .to(result_dtype(call));
}

Shape drawn_shape(const Call& call) {
  const Axes sizes = call.integers("shape");
  return call.has(0) ? call.value(0).shape() : Shape(sizes.begin(), sizes.end());
}

Results run_random_normal(const Call& call) {
  return randn(drawn_shape(call), {result_dtype(call)}) * call.real("scale", 1) +
         call.real("mean", 0);
}

Results run_random_uniform(const Call& call) {
  const double low = call.real("low", 0);
  return rand(drawn_shape(call), {result_dtype(call)}) * (call.real("high", 1) - low) + low;
}

Results run_multinomial(const Call& call) {
  const Tensor drawn = multinomial(softmax(call[0], -1), call.integer("sample_size", 1), {true});
  return converted(drawn, call.type("dtype", &element_type(int32)));
}

Results run_dropout(const Call& call) {
  const Tensor x = call[0];
  if (!call.has(2) || call.size(2) == 0)
    return {x, call.wants(1) ? ones_like(x, {call.opset() < 10 ? x.dtype() : bool_}) : Tensor()};
  const Operand ratio = call.has(1) ? call.operand(1) : 0.5;
  const Tensor kept = rand(x.shape(), {float32}) >= ratio;
  return {where(kept, x / (1 - ratio), 0).to(x.dtype()), kept};
}

}  // namespace

Operators factory_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  constexpr Operator::Inputs like{.types_only = at(0)};
  return {
      {"Constant", run_constant, Other, {0}, refuse_text_constant},
      {"ConstantOfShape", run_constant_of_shape, Other, {1, at(0)}},
      {"Range", run_range, Other, {3, at(0, 1, 2)}},
      {"EyeLike", run_eye_like, Other, like},
      {"RandomNormal", run_random_normal, Random, {0}},
      {"RandomNormalLike", run_random_normal, Random, like},
      {"RandomUniform", run_random_uniform, Random, {0}},
      {"RandomUniformLike", run_random_uniform, Random, like},
      {"Bernoulli", [](C c) -> Results { return bernoulli(c[0]).to(result_dtype(c)); }, Random},
      {"Multinomial", run_multinomial, Random},
      {"Dropout",
       run_dropout,
       Random,
       {.on_host = at(2), .better_on_host = at(1), .frozen = at(1)}},
  };
}

}  // namespace gradfuse::detail::importer
