#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

template <Tensor (*Function)(const Operand&)>
Results of_one(const Call& call) {
  const Tensor x = call[0];
  return Function(x).to(x.dtype());
}

template <Tensor (*Function)(const Operand&, const Operand&)>
Results of_all(const Call& call) {
  Tensor result = call[0];
  for (const Tensor& x : call.tensors(1)) result = Function(result, x);
  return result;
}

Results run_pow(const Call& call) {
  const Tensor base = call[0];
  const DType dtype = base.dtype();
  if (is_floating_point(dtype)) return pow(base, call.operand(1)).to(dtype);
  if (!is_floating_point(call.value(1).dtype())) return pow(base, call[1].to(dtype));
  // A whole result must not be rounded down for its last bit.
  const Tensor power = pow(base.to(float64), call[1].to(float64)), whole = round(power);
  return where(isclose(power, whole, {1e-14, 0}), whole, power).to(dtype);
}

Results run_clip(const Call& call) {
  ClampOptions bounds;
  if (const auto* least = call.step().find<double>("min")) bounds.min = *least;
  if (const auto* most = call.step().find<double>("max")) bounds.max = *most;
  if (call.has(1)) bounds.min = call.operand(1);
  if (call.has(2)) bounds.max = call.operand(2);
  return bounds.min || bounds.max ? clamp(call[0], bounds) : call[0];
}

Results cast_to(const Call& call, const ElementType& type) {
  const Rounding rounding{call.flag("saturate", true),
                          call.choice("round_mode", {"up", "down", "nearest"})};
  return Value(converted(call[0], type, rounding), type.bits == 0 ? nullptr : &type);
}

const char* refuse_strings(const Step& step) {
  const auto* code = step.find<int64_t>("to");
  const ElementType* type = code ? find_element_type(*code) : nullptr;
  return type && type->dtype ? nullptr : "to strings or an unknown type";
}

Tensor gelu_of(const Call& call, const Tensor& x) {
  const bool is_tanh = call.choice("approximate", {"none", "tanh"}) == "tanh";
  return gelu(x, {is_tanh ? GeluApproximation::Tanh : GeluApproximation::None});
}

Tensor swish_of(const Call& call, const Tensor& x) {
  const double alpha = call.real("alpha", 1);
  return alpha == 1 ? silu(x) : x * sigmoid(alpha * x);
}

/// A formula whose steps are not each rounded to 16 bits.
template <Tensor (*Formula)(const Call&, const Tensor&)>
Results in_single(const Call& call) {
  const Tensor x = call[0];
  return Formula(call, at_least_single(x)).to(x.dtype());
}

Tensor selu_of(const Call& call, const Tensor& x) {
  return call.real("gamma", 1.05070102214813232421875) *
         elu(x, {call.real("alpha", 1.67326319217681884765625)});
}

Tensor hard_sigmoid_of(const Call& call, const Tensor& x) {
  return clamp(call.real("alpha", 0.2F) * x + call.real("beta", 0.5), 0, 1);
}

Tensor shrunk(const Call& call, const Tensor& x) {
  const double bias = call.real("bias", 0), limit = call.real("lambd", 0.5);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0));
}

Tensor geglu_of(const Call& call, const Tensor& x) { return gelu_of(call, x) * call[1]; }
Tensor swiglu_of(const Call& call, const Tensor& x) { return swish_of(call, x) * call[1]; }

Results run_is_inf(const Call& call) {
  const Tensor x = call[0];
  return (isposinf(x) & call.flag("detect_positive", true)) |
         (isneginf(x) & call.flag("detect_negative", true));
}

Operators arithmetic_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"Add", of_all<add>, Small, {2}},
      {"Sub", of_all<sub>, Small, {2}},
      {"Mul", of_all<mul>, Small, {2}},
      {"Div", [](C c) -> Results { return quotient(c[0], c[1]); }, Small, {2}},
      {"Mod",
       [](C c) { return c.flag("fmod") ? of_all<fmod>(c) : of_all<remainder>(c); },
       Small,
       {2}},
      {"Pow", run_pow, Small, {.least = 2, .better_on_host = at(1)}},
      {"Sum", of_all<add>},
      {"Mean", [](C c) -> Results { return of_all<add>(c)[0].tensor() / c.inputs().size(); }},
      {"Max", of_all<maximum>, Small},
      {"Min", of_all<minimum>, Small},
      {"Clip", run_clip, Small, {.better_on_host = at(1, 2), .frozen = at(1, 2)}},
      {"Equal", of_all<eq>, Small, {.least = 2, .frozen = at(0, 1)}},
      {"Less", of_all<lt>, Small, {2}},
      {"LessOrEqual", of_all<le>, Small, {2}},
      {"Greater", of_all<gt>, Small, {2}},
      {"GreaterOrEqual", of_all<ge>, Small, {2}},
      {"And", of_all<logical_and>, Small, {2}},
      {"Or", of_all<logical_or>, Small, {2}},
      {"Xor", of_all<logical_xor>, Small, {2}},
      {"Not", of_one<logical_not>, Small},
      {"BitwiseAnd", of_all<bitwise_and>, Small, {2}},
      {"BitwiseOr", of_all<bitwise_or>, Small, {2}},
      {"BitwiseXor", of_all<bitwise_xor>, Small, {2}},
      {"BitwiseNot", of_one<bitwise_not>, Small},
      {"BitShift",
       [](C c) {
         return c.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? of_all<bitwise_left_shift>(c)
                                                                   : of_all<bitwise_right_shift>(c);
       },
       Small,
       {2}},
      {"Where", [](C c) -> Results { return where(c[0], c[1], c[2]); }, Small, {3}},
      {"IsNaN", [](C c) -> Results { return isnan(c[0]); }, Small},
      {"IsInf", run_is_inf, Small},
      {"Cast", [](C c) { return cast_to(c, c.type("to")); }, Small, {}, refuse_strings},
      {"CastLike",
       [](C c) { return cast_to(c, c.value(1).type()); },
       Small,
       {.least = 2, .types_only = at(1)}},
  };
}

Operators function_operators() {
  using enum Operator::Kind;
  return {
      {"Abs", of_one<abs>, Small},   {"Neg", of_one<neg>, Small},
      {"Sign", of_one<sign>, Small}, {"Floor", of_one<floor>, Small},
      {"Ceil", of_one<ceil>, Small}, {"Round", of_one<round>, Small},
      {"Sqrt", of_one<sqrt>, Small}, {"Reciprocal", of_one<reciprocal>, Small},
      {"Exp", of_one<exp>, Small},   {"Expm1", of_one<expm1>, Small},
      {"Log", of_one<log>, Small},   {"Log1p", of_one<log1p>, Small},
      {"Sin", of_one<sin>},          {"Cos", of_one<cos>},
      {"Tan", of_one<tan>},          {"Asin", of_one<asin>},
      {"Acos", of_one<acos>},        {"Atan", of_one<atan>},
      {"Sinh", of_one<sinh>},        {"Cosh", of_one<cosh>},
      {"Tanh", of_one<tanh>},        {"Asinh", of_one<asinh>},
      {"Acosh", of_one<acosh>},      {"Atanh", of_one<atanh>},
      {"Erf", of_one<erf>},
  };
}

Operators activation_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"Relu", of_one<relu>, Small},
      {"Sigmoid", of_one<sigmoid>},
      {"Softsign", of_one<softsign>},
      {"Mish", of_one<mish>},
      {"HardSwish", of_one<hardswish>},
      {"Softplus", [](C c) -> Results { return softplus(c[0], {.threshold = 40}); }},
      {"LeakyRelu", [](C c) -> Results { return leaky_relu(c[0], {c.real("alpha", 0.01F)}); }},
      {"Elu", [](C c) -> Results { return elu(c[0], {c.real("alpha", 1)}); }},
      {"Celu", [](C c) -> Results { return celu(c[0], {c.real("alpha", 1)}); }},
      {"ThresholdedRelu", [](C c) -> Results { return where(c[0] > c.real("alpha", 1), c[0], 0); }},
      {"PRelu", [](C c) -> Results { return where(c[0] > 0, c[0], c[0] * c[1]); }, Other, {2}},
      {"Selu", in_single<selu_of>},
      {"HardSigmoid", in_single<hard_sigmoid_of>},
      {"Shrink", in_single<shrunk>},
      {"Gelu", in_single<gelu_of>},
      {"Swish", in_single<swish_of>},
      {"GeGLU", in_single<geglu_of>, Other, {2}},
      {"SwiGLU", in_single<swiglu_of>, Other, {2}},
  };
}

}  // namespace

Tensor quotient(const Tensor& a, const Tensor& b) {
  return is_integer(a.dtype()) ? floor_divide(a - fmod(a, b), b) : a / b;
}

Operators elementwise_operators() {
  Operators all = arithmetic_operators();
  for (const Operators& more : {function_operators(), activation_operators()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

}  // namespace gradfuse::detail::importer
