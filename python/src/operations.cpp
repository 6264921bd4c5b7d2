#include "bindings.h"
#include "core/diagnostics.h"

namespace gradfuse::python {
namespace {

using In = const Operand&;
using Unary = Tensor (*)(In);
using Binary = Tensor (*)(In, In);

/// Binds each operation as a function, and as a method of its first argument.
struct Binder {
  nb::module_& module;
  TensorClasses& classes;

  void function(const char* name, auto operation, const char* doc, const auto&... rest) const {
    module.def(name, bound(+operation), rest..., doc);
  }
  void operator()(const char* name, auto operation, const char* doc, const auto&... rest) const {
    function(name, operation, doc, "input"_a, rest...);
    classes.def(name, bound(+operation), rest..., doc);
  }
  void symbol(const std::string& name, Binary operation, bool reflects = true) const {
    classes.def(("__" + name + "__").c_str(), bound(operation), nb::is_operator());
    if (!reflects) return;
    const auto reflected = [=](const AnyOperand& b, const AnyOperand& a) {
      return bound(operation)(a, b);
    };
    classes.def(("__r" + name + "__").c_str(), reflected, nb::is_operator());
  }
};

void bind_elementwise(const Binder& def) {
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
           {"relu", relu, "max(x, 0), with a gradient of 0 at 0."},
           {"isnan", isnan, "Whether each element is NaN."},
           {"logical_not", logical_not, "Whether each element is zero."},
           {"detach", detach, "The same values, through which no gradient flows."},
           {"contiguous", contiguous, "The same values in row-major order with no gaps."}}) {
    def(name, operation, doc);
  }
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
           {"outer", outer, "The matrix of products of two vectors' elements."},
           {"matmul", matmul, "The matrix product. Leading axes broadcast."}}) {
    def(name, operation, doc, "other"_a);
  }
  def("masked_fill", masked_fill, "The value where the mask holds, and the input elsewhere.",
      "mask"_a, "value"_a);
  def.function(
      "leaky_relu", [](In x, double slope) { return leaky_relu(x, {slope}); },
      "x where it is positive, and x * negative_slope elsewhere.", "input"_a,
      "negative_slope"_a = LeakyReluOptions().negative_slope);
  def.function("where", where, "input where the condition holds, and other elsewhere.",
               "condition"_a, "input"_a, "other"_a);
  def.classes.def("to", bound(+[](In x, DType dtype) { return x.tensor().to(dtype, nowhere); }),
                  "dtype"_a, "The values converted to a dtype.");
}

void bind_operators(const Binder& def) {
  for (const auto& [name, operation] : {std::pair<const char*, Binary>("add", add),
                                        {"sub", sub},
                                        {"mul", mul},
                                        {"truediv", div},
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
  def.classes.def("__neg__", bound(neg));
  def.classes.def("__abs__", bound(abs));
  def.classes.def("__getitem__",
                  bound(+[](In x, const Dim& index) { return select(x, 0, index); }));
  def.classes.def_property("T", bound(+[](In x) {
                             Axes reversed;
                             for (int64_t axis = x.tensor().dim(); axis-- > 0;)
                               reversed.push_back(axis);
                             return permute(x, reversed);
                           }),
                           "The tensor with its axes reversed.");
}

template <auto Reduce>
Tensor with_dtype(In x, const Axes& dim, bool keepdim, std::optional<DType> dtype) {
  return Reduce(x, dim, {keepdim, dtype});
}

template <auto Reduce, class Dims>
Tensor with_keepdim(In x, const Dims& dim, bool keepdim) {
  return Reduce(x, dim, {keepdim});
}

template <auto Reduce>
Tensor with_correction(In x, const Axes& dim, double correction, bool keepdim) {
  return Reduce(x, dim, {keepdim, correction});
}

void bind_reductions(const Binder& def) {
  const auto dim = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  const auto dtype = "dtype"_a = nb::none();
  using OneAxis = std::optional<int64_t>;
  def("sum", with_dtype<sum>, "The sum over some axes, or over all.", dim, keepdim, nb::kw_only(),
      dtype);
  def("mean", with_dtype<mean>, "The mean over some axes, or over all.", dim, keepdim,
      nb::kw_only(), dtype);
  def("amax", with_keepdim<amax, Axes>, "The largest element. Ties share the gradient.", dim,
      keepdim);
  def("amin", with_keepdim<amin, Axes>, "The smallest element. Ties share the gradient.", dim,
      keepdim);
  def("argmax", with_keepdim<argmax, OneAxis>, "The first index of the largest element.", dim,
      keepdim);
  def("argmin", with_keepdim<argmin, OneAxis>, "The first index of the smallest element.", dim,
      keepdim);
  const auto correction = "correction"_a = 1;
  def("var", with_correction<var>, "The variance.", dim, nb::kw_only(), correction, keepdim);
  def("std", with_correction<std>, "The standard deviation.", dim, nb::kw_only(), correction,
      keepdim);
  def("logsumexp", with_keepdim<logsumexp, Axes>, "log(sum(exp(x))), without its overflow.", dim,
      keepdim);
  def("any", with_keepdim<any, Axes>, "Whether any element is non-zero.", dim, keepdim);
  def("all", with_keepdim<all, Axes>, "Whether all elements are non-zero.", dim, keepdim);
  def("softmax", softmax, "exp(x), scaled to sum to 1 along an axis.", "dim"_a);
  def("log_softmax", log_softmax, "The logarithm of softmax, without its underflow.", "dim"_a);
}

/// The method also takes its sizes or axes one by one, as in `x.reshape(2, 3)`.
template <class List>
void bind_with_list(const Binder& def, const char* name, Tensor (*operation)(In, const List&),
                    const char* doc, const char* parameter) {
  def(name, operation, doc, nb::arg(parameter));
  def.classes.def(name, [=](const AnyOperand& x, const nb::args& items) {
    List list;
    if (!nb::try_cast(items, list)) throw nb::next_overload();
    return bound(operation)(x, list);
  });
}

void bind_views(const Binder& def) {
  bind_with_list(def, "reshape", reshape, "The same elements in another shape. One size may be -1.",
                 "shape");
  bind_with_list(def, "permute", permute, "The axes in another order.", "dims");
  bind_with_list(def, "expand", expand, "Repeats axes of size 1. A size of -1 keeps that axis.",
                 "size");
  def("flatten", flatten, "Merges a range of axes.", "start_dim"_a = 0, "end_dim"_a = -1);
  def(
      "squeeze",
      [](In x, const std::optional<Axes>& dim) { return dim ? squeeze(x, *dim) : squeeze(x); },
      "Removes axes of size 1.", "dim"_a = nb::none());
  def("unsqueeze", unsqueeze, "Inserts an axis of size 1.", "dim"_a);
  def("transpose", transpose, "Swaps two axes.", "dim0"_a, "dim1"_a);
  def("narrow", narrow, "A range of slices along an axis.", "dim"_a, "start"_a, "length"_a);
  def("select", select, "One slice along an axis, without that axis.", "dim"_a, "index"_a);
  def("unbind", unbind, "Each slice along an axis, without that axis.", "dim"_a = 0);
}

void bind_indexing(const Binder& def) {
  def("scatter_add", scatter_add, "Adds each element of src where gather would take it from.",
      "dim"_a, "index"_a, "src"_a);
  def("index_add", index_add, "Adds each slice of source to the one that a 1-d index names.",
      "dim"_a, "index"_a, "source"_a);
  def.function("embedding", embedding, "For each index, that row of the weight.", "input"_a,
               "weight"_a);
  def("gather", gather, "For each position of the index, the element that it names along an axis.",
      "dim"_a, "index"_a);
  def("index_select", index_select, "The slices along an axis that a 1-d index names.", "dim"_a,
      "index"_a);
}

Reduction reduction_named(const char* operation, const std::string& name) {
  if (name == "mean") return Reduction::Mean;
  if (name == "sum") return Reduction::Sum;
  if (name == "none") return Reduction::None;
  detail::fail(R"({}: the reduction must be "none", "mean" or "sum", but got "{}")", operation,
               name);
}

using Optional = const std::optional<AnyOperand>&;

Tensor or_undefined(Optional x) { return x ? Operand(*x).tensor() : Tensor(); }

void bind_normalizations(const Binder& def) {
  def.function(
      "layer_norm",
      [](In x, const Shape& shape, Optional weight, Optional bias, double eps) {
        return layer_norm(x, shape, {or_undefined(weight), or_undefined(bias), eps});
      },
      "Gives the last axes a mean of 0 and a variance of 1, and then scales and shifts them.",
      "input"_a, "normalized_shape"_a, "weight"_a = nb::none(), "bias"_a = nb::none(),
      "eps"_a = LayerNormOptions().eps);
  def.function(
      "rms_norm",
      [](In x, const Shape& shape, Optional weight, std::optional<double> eps) {
        return rms_norm(x, shape, {or_undefined(weight), eps});
      },
      "Gives the last axes a mean square of 1, and then scales them.", "input"_a,
      "normalized_shape"_a, "weight"_a = nb::none(), "eps"_a = nb::none());
}

void bind_layers(const Binder& def) {
  def.function(
      "linear",
      [](In x, In weight, Optional bias) {
        return bias ? linear(x, weight, *bias) : linear(x, weight);
      },
      "The input times the transpose of the weight, plus the bias.", "input"_a, "weight"_a,
      "bias"_a = nb::none());
  def.function(
      "cross_entropy",
      [](In x, In target, const std::string& reduction) {
        return cross_entropy(x, target, {reduction_named("cross_entropy", reduction)});
      },
      "The negative log-likelihood of integer labels under the softmax of logits.", "input"_a,
      "target"_a, nb::kw_only(), "reduction"_a = "mean");
  def.function(
      "mse_loss",
      [](In x, In target, const std::string& reduction) {
        return mse_loss(x, target, {reduction_named("mse_loss", reduction)});
      },
      "The squared difference of two tensors of one shape.", "input"_a, "target"_a, nb::kw_only(),
      "reduction"_a = "mean");
}

}  // namespace

void bind_operations(nb::module_& module, TensorClasses& classes) {
  const Binder def{module, classes};
  bind_elementwise(def);
  bind_operators(def);
  bind_reductions(def);
  bind_views(def);
  bind_indexing(def);
  bind_normalizations(def);
  bind_layers(def);
}

}  // namespace gradfuse::python
