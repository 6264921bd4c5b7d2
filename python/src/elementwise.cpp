#include "binder.h"

namespace gradfuse::python {
namespace {

void bind_unary(const Binder& def) {
  for (const auto& [name, operation, doc] :
       std::initializer_list<std::tuple<const char*, Unary, const char*>>{
           {"neg", neg, "The negative of each element."},
           {"abs", abs, "The magnitude of each element."},
           {"sign", sign, "-1, 0 or 1 for each element."},
           {"square", square, "The square of each element."},
           {"sqrt", sqrt, "The square root of each element."},
           {"rsqrt", rsqrt, "1 / sqrt(x)."},
           {"reciprocal", reciprocal, "1 / x."},
           {"sigmoid", sigmoid, "1 / (1 + exp(-x))."},
           {"silu", silu, "x * sigmoid(x)."},
           {"isinf", isinf, "Whether each element is infinite."},
           {"isfinite", isfinite, "Whether each element is neither infinite nor NaN."},
           {"exp", exp, "e to the power of each element."},
           {"log", log, "The natural logarithm of each element."},
           {"tanh", tanh, "The hyperbolic tangent of each element."},
           {"expm1", expm1, "exp(x) - 1, without its cancellation."},
           {"log1p", log1p, "log(1 + x), without its cancellation."},
           {"sin", sin, "The sine of each element."},
           {"cos", cos, "The cosine of each element."},
           {"tan", tan, "The tangent of each element."},
           {"asin", asin, "The arcsine of each element."},
           {"acos", acos, "The arccosine of each element."},
           {"atan", atan, "The arctangent of each element."},
           {"sinh", sinh, "The hyperbolic sine of each element."},
           {"cosh", cosh, "The hyperbolic cosine of each element."},
           {"erf", erf, "The error function of each element."},
           {"floor", floor, "Each element, rounded down."},
           {"ceil", ceil, "Each element, rounded up."},
           {"round", round, "The nearest whole numbers. Ties go to the even one."},
           {"relu", relu, "max(x, 0), with a gradient of 0 at 0."},
           {"isnan", isnan, "Whether each element is NaN."},
           {"logical_not", logical_not, "Whether each element is zero."},
           {"detach", detach, "The same values, through which no gradient flows."},
           {"contiguous", contiguous, "The same values in row-major order with no gaps."}}) {
    def(name, operation, doc);
  }
}

void bind_binary(const Binder& def) {
  for (const auto& [name, operation, doc] :
       std::initializer_list<std::tuple<const char*, Binary, const char*>>{
           {"add", add, "input + other."},
           {"sub", sub, "input - other."},
           {"mul", mul, "input * other."},
           {"div", div, "True division: integers give float32."},
           {"maximum", maximum, "The larger of the two; NaN if either is."},
           {"minimum", minimum, "The smaller of the two; NaN if either is."},
           {"eq", eq, "input == other."},
           {"ne", ne, "input != other."},
           {"lt", lt, "input < other."},
           {"le", le, "input <= other."},
           {"gt", gt, "input > other."},
           {"ge", ge, "input >= other."},
           {"logical_and", logical_and, "Whether both are non-zero."},
           {"logical_or", logical_or, "Whether either is non-zero."},
           {"floor_divide", floor_divide, "The quotient, rounded down."},
           {"remainder", remainder, "What floor_divide leaves, with the sign of other."},
           {"atan2", atan2, "The angle of the point (other, input)."},
           {"logaddexp", logaddexp, "log(exp(input) + exp(other)), without its overflow."}}) {
    def(name, operation, doc, "other"_a);
  }
}

void bind_operators(const Binder& def) {
  for (const auto& [name, operation] : {std::pair<const char*, Binary>("add", add),
                                        {"sub", sub},
                                        {"mul", mul},
                                        {"truediv", div}, {"floordiv", floor_divide}, {"mod", remainder}, {"pow", pow}, {"and", operator&}, {"or", operator|},
                                        {"matmul", matmul}}) {
    def.symbol(name, operation);
  }
  for (const auto& [name, operation] : {std::pair<const char*, Binary>("eq", eq),
                                        {"ne", ne},
                                        {"lt", lt},
                                        {"le", le},
                                        {"gt", gt},
                                        {"ge", ge}}) {
    def.symbol(name, operation, /*reflects=*/false);
  }
  for (const char* name : {"__eq__", "__ne__"}) {
    // Python would otherwise compare identities, and give a plain `False`.
    const auto refuse = [](const AnyOperand&, nb::handle other) -> Tensor {
      if (!PyList_Check(other.ptr()) && !PyTuple_Check(other.ptr())) throw nb::next_overload();
      detail::fail<DTypeError>("a tensor is not compared with a {}. Convert that with tensor()",
                               nb::inst_name(other).c_str());
    };
    def.classes.def(name, refuse, nb::is_operator());
  }
  def.classes.def("__neg__", bound(neg));
  def.classes.def("__abs__", bound(abs));
  def.classes.def("__invert__", bound(operator~));
}

void bind_activations(const Binder& def) {
  def.function(
      "leaky_relu", [](In x, RealIn slope) { return leaky_relu(x, {slope}); },
      "x where it is positive, and x * negative_slope elsewhere.", "input"_a,
      "negative_slope"_a = default_of(LeakyReluOptions().negative_slope));
  def.function(
      "elu", [](In x, RealIn alpha) { return elu(x, {alpha}); },
      "x where it is positive, and alpha * expm1(x) elsewhere.", "input"_a,
      "alpha"_a = default_of(EluOptions().alpha));
  def.function(
      "gelu",
      [](In x, const std::string& approximate) {
        return gelu(
            x, {named<GeluApproximation>("gelu", "approximate", approximate, {"none", "tanh"})});
      },
      "x times the probability that a normal number is below it.", "input"_a,
      "approximate"_a = "none");
  def.function(
      "softplus",
      [](In x, RealIn beta, RealIn threshold) { return softplus(x, {beta, threshold}); },
      "log(1 + exp(beta * x)) / beta, or x above the threshold.", "input"_a,
      "beta"_a = default_of(SoftplusOptions().beta),
      "threshold"_a = default_of(SoftplusOptions().threshold));
  def.function(
      "dropout",
      [](In x, double p, std::optional<bool> training, const std::optional<Generator>& generator) {
        return dropout(x, p, {training, generator});
      },
      "In training, zeroes each element with probability p and divides the others by 1 - p.",
      "input"_a, "p"_a = 0.5, "training"_a = nb::none(), nb::kw_only(), "generator"_a = nb::none());
}

}  // namespace

void bind_elementwise(const Binder& def) {
  bind_unary(def);
  bind_binary(def);
  bind_operators(def);
  bind_activations(def);
  def("pow", pow, "The input to the power of the exponent.", "exponent"_a);
  def(
      "clamp",
      [](In x, Optional low, Optional high) {
        const auto read = [](Optional given) {
          return given ? std::optional(given->operator Operand()) : std::nullopt;
        };
        return clamp(x, {read(low), read(high)});
      },
      "minimum(maximum(input, min), max).", "min"_a = nb::none(), "max"_a = nb::none());
  def("masked_fill", masked_fill, "The value where the mask holds, and the input elsewhere.",
      "mask"_a, "value"_a);
  def.function("where", where, "input where the condition holds, and other elsewhere.",
               "condition"_a, "input"_a, "other"_a);
  def.classes.def("to", bound(+[](In x, DType dtype) { return x.tensor().to(dtype, nowhere); }),
                  "dtype"_a, "The values converted to a dtype.");
}

}  // namespace gradfuse::python
