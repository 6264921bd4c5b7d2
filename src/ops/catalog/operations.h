#pragma once

#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/attention.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/linalg.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/losses.h>
#include <gradfuse/ops/normalization.h>
#include <gradfuse/ops/random.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/sorting.h>
#include <gradfuse/ops/windows.h>

#include "ops/catalog/row.h"
#include "runtime/phase.h"

namespace gradfuse::detail::catalog {

// The catalog: one row for each public operation. Tapes replay an operation by its row, and
// Python's bindings, its type stubs and docs/operations.md are made from the rows.

using In = const Operand&;
using Optional = const std::optional<Operand>&;

// These give one signature to an operation that has several, or that is a method.

inline Tensor clamped(In x, Optional min, Optional max) { return clamp(x, {min, max}); }
inline Tensor converted(In x, DType dtype) { return x.tensor().to(dtype); }
inline Tensor squeezed(In x, const std::optional<Axes>& dim) {
  return dim ? squeeze(x, *dim) : squeeze(x);
}
inline Tensor indexed(In x, const std::vector<Index>& indices) { return x.tensor().index(indices); }
inline Tensor affine(In x, In weight, Optional bias) {
  return bias ? linear(x, weight, *bias) : linear(x, weight);
}
inline Tensor summed_by(const std::string& equation, const std::vector<Tensor>& operands) {
  return einsum(equation, operands);
}
inline Tensor counted(In start, In end, In step, const TensorOptions& options) {
  return arange(start, end, step, options);
}
inline Tensor identity(const Dim& rows, const Dim& columns, const TensorOptions& options) {
  return eye(rows, columns, options);
}

template <class Options, Tensor (*Plain)(In, In, const Options&),
          Tensor (*Biased)(In, In, In, const Options&)>
Tensor with_bias(In x, In weight, Optional bias, const Options& options) {
  return bias ? Biased(x, weight, *bias, options) : Plain(x, weight, options);
}

/// In training the running statistics do not affect the result, and are not updated again.
inline Tensor batch_normalized(In x, const Tensor& mean, const Tensor& variance,
                               const BatchNormOptions& options) {
  if (is_training(options.training)) return batch_norm(x, Tensor(), Tensor(), options);
  return batch_norm(x, mean, variance, options);
}

void list_unary(const auto& add) {
  add(method("neg", neg, "The negative of each element."));
  add(method("abs", abs, "The magnitude of each element."));
  add(method("sign", sign, "-1, 0 or 1 for each element."));
  add(method("square", square, "The square of each element."));
  add(method("sqrt", sqrt, "The square root of each element."));
  add(method("rsqrt", rsqrt, "1 / sqrt(x)."));
  add(method("reciprocal", reciprocal, "1 / x."));
  add(method("exp", exp, "e to the power of each element."));
  add(method("expm1", expm1, "exp(x) - 1, without its cancellation."));
  add(method("log", log, "The natural logarithm of each element."));
  add(method("log2", log2, "The logarithm to base 2 of each element."));
  add(method("log1p", log1p, "log(1 + x), without its cancellation."));
  add(method("sin", sin, "The sine of each element."));
  add(method("cos", cos, "The cosine of each element."));
  add(method("tan", tan, "The tangent of each element."));
  add(method("asin", asin, "The arcsine of each element."));
  add(method("acos", acos, "The arccosine of each element."));
  add(method("atan", atan, "The arctangent of each element."));
  add(method("sinh", sinh, "The hyperbolic sine of each element."));
  add(method("cosh", cosh, "The hyperbolic cosine of each element."));
  add(method("tanh", tanh, "The hyperbolic tangent of each element."));
  add(method("erf", erf, "The error function of each element."));
  add(method("floor", floor, "Each element, rounded down."));
  add(method("ceil", ceil, "Each element, rounded up."));
  add(method("round", round, "The nearest whole numbers. Ties go to the even one."));
  add(method("logical_not", logical_not, "Whether each element is zero."));
  add(method("bitwise_not", bitwise_not, "Each bit inverted."));
  add(method("isnan", isnan, "Whether each element is NaN."));
  add(method("isinf", isinf, "Whether each element is infinite."));
  add(method("isfinite", isfinite, "Whether each element is neither infinite nor NaN."));
  add(method("detach", detach, "The same values, through which no gradient flows."));
  add(method("contiguous", contiguous, "The same values in row-major order with no gaps."));
  add(method("relu", relu, "max(x, 0), with a gradient of 0 at 0."));
  add(method("sigmoid", sigmoid, "1 / (1 + exp(-x))."));
  add(method("silu", silu, "x * sigmoid(x)."));
  add(function("leaky_relu", leaky_relu,
               "x where it is positive, and x * negative_slope elsewhere."));
  add(function("elu", elu, "x where it is positive, and alpha * expm1(x) elsewhere."));
  add(function("gelu", gelu, "x times the probability that a normal number is below it."));
  add(function("softplus", softplus, "log(1 + exp(beta * x)) / beta, or x above the threshold."));
  add(function<3>(
      "dropout", dropout,
      "In training, zeroes each element with probability p and divides the others by 1 - p.",
      {{"p", 0.5}}));
  add(by_hand("to", converted, "The values converted to a dtype.", {{"dtype"}}));
}

void list_binary(const auto& add) {
  add(method("add", gradfuse::add, "input + other.", {{"other"}}));
  add(method("sub", sub, "input - other.", {{"other"}}));
  add(method("mul", mul, "input * other.", {{"other"}}));
  add(method("div", div, "True division: integers give float32.", {{"other"}}));
  add(method("floor_divide", floor_divide, "The quotient, rounded down.", {{"other"}}));
  add(method("remainder", remainder, "What floor_divide leaves, with the sign of other.",
             {{"other"}}));
  add(method("atan2", atan2, "The angle of the point (other, input).", {{"other"}}));
  add(method("hypot", hypot, "sqrt(input^2 + other^2), without its overflow or underflow.",
             {{"other"}}));
  add(method("logaddexp", logaddexp, "log(exp(input) + exp(other)), without its overflow.",
             {{"other"}}));
  add(method("maximum", maximum, "The larger of the two; NaN if either is.", {{"other"}}));
  add(method("minimum", minimum, "The smaller of the two; NaN if either is.", {{"other"}}));
  add(method("eq", eq, "input == other.", {{"other"}}));
  add(method("ne", ne, "input != other.", {{"other"}}));
  add(method("lt", lt, "input < other.", {{"other"}}));
  add(method("le", le, "input <= other.", {{"other"}}));
  add(method("gt", gt, "input > other.", {{"other"}}));
  add(method("ge", ge, "input >= other.", {{"other"}}));
  add(method("logical_and", logical_and, "Whether both are non-zero.", {{"other"}}));
  add(method("logical_or", logical_or, "Whether either is non-zero.", {{"other"}}));
  add(method("bitwise_and", bitwise_and, "The bits that are set in both.", {{"other"}}));
  add(method("bitwise_or", bitwise_or, "The bits that are set in either.", {{"other"}}));
  add(method("bitwise_xor", bitwise_xor, "The bits that are set in exactly one.", {{"other"}}));
  add(method("bitwise_left_shift", bitwise_left_shift,
             "input << other. A count outside the bits gives 0.", {{"other"}}));
  add(method("bitwise_right_shift", bitwise_right_shift, "input >> other, with the sign kept.",
             {{"other"}}));
  add(method("pow", pow, "The input to the power of the exponent.", {{"exponent"}}));
  add(method("masked_fill", masked_fill, "The value where the mask holds, and the input elsewhere.",
             {{"mask"}, {"value"}}));
  add(function("where", where, "input where the condition holds, and other elsewhere.",
               {{"condition"}, {"input"}, {"other"}}));
  add(method("clamp", clamped, "minimum(maximum(input, min), max).", {{"min"}, {"max"}}));
}

void list_reductions(const auto& add) {
  add(method<3>("sum", sum, "The sum over some axes, or over all.", {{"dim", Shape()}}));
  add(method<3>("mean", mean, "The mean over some axes, or over all.", {{"dim", Shape()}}));
  add(method("amax", amax, "The largest element. Ties share the gradient.", {{"dim", Shape()}}));
  add(method("amin", amin, "The smallest element. Ties share the gradient.", {{"dim", Shape()}}));
  add(method("logsumexp", logsumexp, "log(sum(exp(x))), without its overflow.",
             {{"dim", Shape()}}));
  add(method("any", any, "Whether any element is non-zero.", {{"dim", Shape()}}));
  add(method("all", all, "Whether all elements are non-zero.", {{"dim", Shape()}}));
  add(method<2>("var", var, "The variance.", {{"dim", Shape()}}));
  add(method<2>("std", gradfuse::std, "The standard deviation.", {{"dim", Shape()}}));
  add(method<3>("prod", prod, "The product along an axis, or of all elements.", {{"dim"}}));
  add(method("argmax", argmax, "The first index of the largest element.", {{"dim"}}));
  add(method("argmin", argmin, "The first index of the smallest element.", {{"dim"}}));
  add(method("softmax", softmax, "exp(x), scaled to sum to 1 along an axis.", {{"dim"}}));
  add(method("log_softmax", log_softmax, "The logarithm of softmax, without its underflow.",
             {{"dim"}}));
  add(method<2>("cumsum", cumsum, "The running sum along an axis.", {{"dim"}}));
  add(method<2>("cumprod", cumprod, "The running product along an axis.", {{"dim"}}));
  add(by_hand("sort", sort, "The elements in order along an axis, and where each one was.",
              {{"dim", -1}}));
  add(by_hand("argsort", argsort, "The indices that sort an axis.", {{"dim", -1}}));
  add(by_hand("topk", topk, "The k largest or smallest elements along an axis, in order.",
              {{"k"}, {"dim", -1}}));
}

void list_shapes(const auto& add) {
  add(by_hand("reshape", reshape, "The same elements in another shape. One size may be -1.",
              {{"shape"}}));
  add(by_hand("expand", expand, "Repeats axes of size 1. A size of -1 keeps that axis.",
              {{"shape"}}));
  add(by_hand("permute", permute, "The axes in another order.", {{"dims"}}));
  add(by_hand("flip", flip, "The elements in reverse order along some axes.", {{"dims"}}));
  add(method("flatten", flatten, "Merges a range of axes.", {{"start_dim", 0}, {"end_dim", -1}}));
  add(method("squeeze", squeezed, "Removes axes of size 1.", {{"dim"}}));
  add(method("unsqueeze", unsqueeze, "Inserts an axis of size 1.", {{"dim"}}));
  add(method("transpose", transpose, "Swaps two axes.", {{"dim0"}, {"dim1"}}));
  add(method("narrow", narrow, "A range of slices along an axis.",
             {{"dim"}, {"start"}, {"length"}}));
  add(method("select", select, "One slice along an axis, without that axis.",
             {{"dim"}, {"index"}}));
  add(method("unbind", unbind, "Each slice along an axis, without that axis.", {{"dim", 0}}));
  add(function("concat", concat, "The tensors, one after another along an axis.",
               {{"tensors"}, {"dim", 0}}));
  add(function("stack", stack, "Tensors of one shape, along a new axis.",
               {{"tensors"}, {"dim", 0}}));
  add(by_hand("split", split, "Parts along an axis, of one size or of the given ones.",
              {{"sizes"}, {"dim", 0}}));
  add(method("diagonal", diagonal, "A diagonal of two axes, as a new last axis.",
             {{"offset", 0}, {"dim1", 0}, {"dim2", 1}}));
  add(by_hand("pad", pad, "Pads the last axes, from the last one back. A negative width crops.",
              {{"widths"}}));
  add(method("roll", roll, "Shifts along some axes, and wraps around.",
             {{"shifts"}, {"dims", Shape()}}));
  add(method("repeat_interleave", repeat_interleave,
             "Repeats each slice along an axis, or each element.", {{"repeats"}, {"dim"}}));
  add(method("tril", tril, "Matrices with zeros above a diagonal.", {{"diagonal", 0}}));
  add(method("triu", triu, "Matrices with zeros below a diagonal.", {{"diagonal", 0}}));
  add(method("diag", diag, "A matrix with a vector on a diagonal, or that diagonal of a matrix.",
             {{"diagonal", 0}}));
}

void list_indexing(const auto& add) {
  add(method("gather", gather,
             "For each position of the index, the element that it names along an axis.",
             {{"dim"}, {"index"}}));
  add(method("index_select", index_select, "The slices along an axis that a 1-d index names.",
             {{"dim"}, {"index"}}));
  add(method("scatter", scatter, "Puts each element of src where gather would take it from.",
             {{"dim"}, {"index"}, {"src"}}));
  add(method("scatter_add", scatter_add,
             "Adds each element of src where gather would take it from.",
             {{"dim"}, {"index"}, {"src"}}));
  add(method("index_add", index_add, "Adds each slice of source to the one that a 1-d index names.",
             {{"dim"}, {"index"}, {"source"}}));
  add(by_hand("index", indexed, "NumPy's indexing.", {{"indices"}}));
  add(by_hand("index_put", index_put, "The input, with values put or added at an index.",
              {{"indices"}, {"values"}}));
  add(function("embedding", embedding, "For each index, that row of the weight.", {{"weight"}}));
  add(function("one_hot", one_hot, "A new last axis with a 1 at each label.",
               {{"tensor"}, {"num_classes", -1}}));
}

void list_products(const auto& add) {
  add(method("matmul", matmul, "The matrix product. Leading axes broadcast.", {{"other"}}));
  add(method("outer", outer, "The matrix of products of two vectors' elements.", {{"vec2"}}));
  add(function("linear", affine, "The input times the transpose of the weight, plus the bias.",
               {{"weight"}, {"bias"}}));
  add(by_hand("einsum", summed_by,
              "Sums of products, as an equation such as 'bij,bjk->bik' describes them.",
              {{"equation"}, {"operands"}}));
  add(by_hand("vector_norm", linalg::vector_norm, "The norm over some axes, or over all.",
              {{"dim", Shape()}}));
  add(in_linalg<2>("cross", linalg::cross, "The cross product, along an axis of size 3.",
                   {{"other"}, {"dim", -1}}));
  add(in_linalg<1>("cholesky", linalg::cholesky,
                   "The triangular factor of a positive-definite matrix.", {{"A"}}));
  add(in_linalg<1>("cholesky_ex", linalg::cholesky_ex,
                   "As cholesky, but with the order of a failing minor in place of an error.",
                   {{"A"}}));
  add(in_linalg<2>("solve", linalg::solve, "The X of A X = B.", {{"A"}, {"B"}}));
  add(by_hand("solve_triangular", linalg::solve_triangular, "As solve, for one triangle of A.",
              {{"A"}, {"B"}}));
  add(in_linalg("inv", linalg::inv, "The inverse of a matrix.", {{"A"}}));
  add(in_linalg("slogdet", linalg::slogdet,
                "The sign of the determinant, and the logarithm of its magnitude.", {{"A"}}));
}

void list_layers(const auto& add) {
  add(by_hand("conv1d", with_bias<ConvOptions, conv1d, conv1d>,
              "Cross-correlation with a weight of shape (outputs, inputs / groups, ...).",
              {{"weight"}, {"bias"}}));
  add(by_hand("conv2d", with_bias<ConvOptions, conv2d, conv2d>,
              "Cross-correlation with a weight of shape (outputs, inputs / groups, ...).",
              {{"weight"}, {"bias"}}));
  add(by_hand("conv3d", with_bias<ConvOptions, conv3d, conv3d>,
              "Cross-correlation with a weight of shape (outputs, inputs / groups, ...).",
              {{"weight"}, {"bias"}}));
  add(function("conv_transpose2d",
               with_bias<ConvTransposeOptions, conv_transpose2d, conv_transpose2d>,
               "The transpose of conv2d.", {{"weight"}, {"bias"}}));
  add(function("max_pool1d", max_pool1d, "The largest element of each window.", {{"kernel_size"}}));
  add(function("max_pool2d", max_pool2d, "The largest element of each window.", {{"kernel_size"}}));
  add(function("avg_pool1d", avg_pool1d, "The mean of each window.", {{"kernel_size"}}));
  add(function("avg_pool2d", avg_pool2d, "The mean of each window.", {{"kernel_size"}}));
  add(function("adaptive_avg_pool2d", adaptive_avg_pool2d,
               "The means of as many windows as give the size.", {{"output_size"}}));
  add(by_hand("interpolate", interpolate, "Resamples the axes after the channels."));
  add(function<6>("scaled_dot_product_attention", scaled_dot_product_attention,
                  "softmax(query @ key.T * scale + mask) @ value, over the last two axes.",
                  {{"query"}, {"key"}, {"value"}}));
  add(by_hand("cross_entropy", cross_entropy,
              "The negative log-likelihood of labels or probabilities under the softmax of logits.",
              {{"target"}}));
  add(by_hand("nll_loss", nll_loss,
              "The negative log-likelihood of labels under log-probabilities.", {{"target"}}));
  add(by_hand("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits,
              "The cross-entropy of the target and the sigmoid of logits.", {{"target"}}));
  add(function<2>("mse_loss", mse_loss, "The squared difference of two tensors of one shape.",
                  {{"target"}}));
  add(function(
      "layer_norm", layer_norm,
      "Gives the last axes a mean of 0 and a variance of 1, and then scales and shifts them.",
      {{"normalized_shape"}}));
  add(function("rms_norm", rms_norm,
               "Gives the last axes a mean square of 1, and then scales them.",
               {{"normalized_shape"}}));
  add(function("group_norm", group_norm, "Normalises each group of channels in each example.",
               {{"num_groups"}}));
  add(by_hand("batch_norm", batch_normalized,
              "Normalises each channel, by the batch's statistics in training and else by the "
              "running ones.",
              {{"running_mean"}, {"running_var"}}));
}

void list_factories(const auto& add) {
  add(by_hand("zeros", zeros, "A tensor of zeros.", {{"shape"}}));
  add(by_hand("ones", ones, "A tensor of ones.", {{"shape"}}));
  add(by_hand("rand", rand, "Uniform numbers in [0, 1).", {{"shape"}}));
  add(by_hand("randn", randn, "Normal numbers, with a mean of 0 and a variance of 1.",
              {{"shape"}}));
  add(by_hand("full", full, "A tensor of one value.", {{"shape"}, {"fill_value"}}));
  add(function<1>("zeros_like", zeros_like, "Zeros of the input's shape."));
  add(function<1>("ones_like", ones_like, "Ones of the input's shape."));
  add(function<2>("full_like", full_like, "One value in the input's shape.", {{"fill_value"}}));
  add(by_hand("arange", counted,
              "The numbers from the start, or 0, up to but not including the end.",
              {{"start"}, {"end"}, {"step"}}));
  add(function<3>("linspace", linspace, "Evenly spaced numbers, from the start to the end.",
                  {{"start"}, {"end"}, {"steps"}}));
  add(by_hand("eye", identity, "A matrix with ones on its diagonal, and zeros elsewhere.",
              {{"rows"}, {"columns"}}));
  add(by_hand("randint", randint, "Uniform integers from low, or 0, up to but not including high.",
              {{"low"}, {"high"}, {"shape"}}));
  add(function<1>("randperm", randperm, "The integers below n in a random order.", {{"n"}}));
  add(method<3>("multinomial", multinomial,
                "Indices that are drawn in proportion to the weights of each row.",
                {{"num_samples"}}));
}

/// Calls `add` with each row.
void list_operations(const auto& add) {
  list_unary(add);
  list_binary(add);
  list_reductions(add);
  list_shapes(add);
  list_indexing(add);
  list_products(add);
  list_layers(add);
  list_factories(add);
}

}  // namespace gradfuse::detail::catalog
