#include "ops/catalog.h"

#include <gradfuse/linear.h>
#include <gradfuse/shape.h>

#include <unordered_map>

#include "core/mutex.h"
#include "ops/operation.h"
#include "ops/trace_reader.h"
#include "runtime/draws.h"
#include "runtime/phase.h"

namespace gradfuse::detail {
namespace {

using Catalog = std::unordered_map<std::string_view, CatalogRow>;
using In = const Operand&;
using Optional = const std::optional<Operand>&;

template <class T>
T read_argument(TraceReader& reader) {
  if constexpr (std::same_as<T, Location>)
    return {};
  else
    return reader.read<T>();
}

template <class Result, class... Args>
std::vector<Tensor> apply_to(Result (*function)(Args...), TraceReader& reader) {
  // Braces read the arguments in order.
  const std::tuple<std::decay_t<Args>...> arguments{read_argument<std::decay_t<Args>>(reader)...};
  reader.finish();
  if constexpr (std::same_as<Result, Tensor>)
    return {std::apply(function, arguments)};
  else
    return results_in(std::apply(function, arguments));
}

template <auto Function>
CatalogRow row(std::initializer_list<CatalogRow::Parameter> parameters = {}) {
  return {[](TraceReader& reader) { return apply_to(Function, reader); }, parameters};
}

// These give one signature to an operation that has several, or that is a method.

Tensor clamped(In x, Optional min, Optional max) { return clamp(x, {min, max}); }
Tensor converted(In x, DType dtype) { return x.tensor().to(dtype); }
Tensor squeezed(In x, const std::optional<Axes>& dim) {
  return dim ? squeeze(x, *dim) : squeeze(x);
}
Tensor indexed(In x, const std::vector<Index>& indices) { return x.tensor().index(indices); }
Tensor affine(In x, In weight, Optional bias) {
  return bias ? linear(x, weight, *bias) : linear(x, weight);
}
Tensor summed_by(const std::string& equation, const std::vector<Tensor>& operands) {
  return einsum(equation, operands);
}
Tensor counted(In start, In end, In step, const TensorOptions& options) {
  return arange(start, end, step, options);
}
Tensor identity(const Dim& rows, const Dim& columns, const TensorOptions& options) {
  return eye(rows, columns, options);
}

template <class Options, Tensor (*Plain)(In, In, const Options&),
          Tensor (*Biased)(In, In, In, const Options&)>
Tensor with_bias(In x, In weight, Optional bias, const Options& options) {
  return bias ? Biased(x, weight, *bias, options) : Plain(x, weight, options);
}

/// In training the running statistics do not affect the result, and are not updated again.
Tensor batch_normalized(In x, const Tensor& mean, const Tensor& variance,
                        const BatchNormOptions& options) {
  if (is_training(options.training)) return batch_norm(x, Tensor(), Tensor(), options);
  return batch_norm(x, mean, variance, options);
}

// clang-format off
Catalog elementwise() {
  return {
    {"neg", row<neg>()}, {"abs", row<abs>()}, {"sign", row<sign>()}, {"square", row<square>()},
    {"sqrt", row<sqrt>()}, {"rsqrt", row<rsqrt>()}, {"reciprocal", row<reciprocal>()},
    {"exp", row<exp>()}, {"expm1", row<expm1>()}, {"log", row<log>()}, {"log1p", row<log1p>()},
    {"sin", row<sin>()}, {"cos", row<cos>()}, {"tan", row<tan>()}, {"asin", row<asin>()},
    {"acos", row<acos>()}, {"atan", row<atan>()}, {"sinh", row<sinh>()}, {"cosh", row<cosh>()},
    {"tanh", row<tanh>()}, {"erf", row<erf>()}, {"floor", row<floor>()}, {"ceil", row<ceil>()},
    {"round", row<round>()}, {"logical_not", row<logical_not>()}, {"isnan", row<isnan>()},
    {"isinf", row<isinf>()}, {"isfinite", row<isfinite>()}, {"detach", row<detach>()},
    {"relu", row<relu>()}, {"leaky_relu", row<leaky_relu>()}, {"elu", row<elu>()},
    {"gelu", row<gelu>()}, {"softplus", row<softplus>()}, {"sigmoid", row<sigmoid>()},
    {"silu", row<silu>()}, {"contiguous", row<contiguous>()}, {"zeros_like", row<zeros_like>()},
    {"ones_like", row<ones_like>()}, {"full_like", row<full_like>()}, {"add", row<add>()},
    {"sub", row<sub>()}, {"mul", row<mul>()}, {"div", row<div>()}, {"pow", row<pow>()},
    {"floor_divide", row<floor_divide>()}, {"remainder", row<remainder>()}, {"atan2", row<atan2>()},
    {"logaddexp", row<logaddexp>()}, {"maximum", row<maximum>()}, {"minimum", row<minimum>()},
    {"eq", row<eq>()}, {"ne", row<ne>()}, {"lt", row<lt>()}, {"le", row<le>()}, {"gt", row<gt>()},
    {"ge", row<ge>()}, {"logical_and", row<logical_and>()}, {"logical_or", row<logical_or>()},
    {"masked_fill", row<masked_fill>()}, {"where", row<where>()}, {"clamp", row<clamped>()},
    {"to", row<converted>({{"dtype"}})}, {"softmax", row<softmax>({{"dim"}})},
    {"log_softmax", row<log_softmax>({{"dim"}})}, {"dropout", row<dropout>({{"p", 0.5}})},
  };
}

Catalog along_axes() {
  return {
    {"sum", row<sum>({{"dim", Shape()}})}, {"mean", row<mean>({{"dim", Shape()}})},
    {"amax", row<amax>({{"dim", Shape()}})}, {"amin", row<amin>({{"dim", Shape()}})},
    {"var", row<var>({{"dim", Shape()}})}, {"logsumexp", row<logsumexp>({{"dim", Shape()}})},
    {"any", row<any>({{"dim", Shape()}})}, {"all", row<all>({{"dim", Shape()}})},
    {"std", row<gradfuse::std>({{"dim", Shape()}})}, {"prod", row<prod>({{"dim"}})},
    {"argmax", row<argmax>({{"dim"}})}, {"argmin", row<argmin>({{"dim"}})},
    {"cumsum", row<cumsum>({{"dim"}})}, {"cumprod", row<cumprod>({{"dim"}})},
    {"gather", row<gather>({{"dim"}})}, {"index_select", row<index_select>({{"dim"}})},
    {"scatter", row<scatter>({{"dim"}})}, {"scatter_add", row<scatter_add>({{"dim"}})},
    {"index_add", row<index_add>({{"dim"}})}, {"sort", row<sort>({{"dim", -1}})},
    {"argsort", row<argsort>({{"dim", -1}})}, {"topk", row<topk>({{"k"}, {"dim", -1}})},
    {"reshape", row<reshape>({{"shape"}})}, {"expand", row<expand>({{"shape"}})},
    {"flatten", row<flatten>({{"start_dim", 0}, {"end_dim", -1}})},
    {"squeeze", row<squeezed>({{"dim"}})}, {"unsqueeze", row<unsqueeze>({{"dim"}})},
    {"transpose", row<transpose>({{"dim0"}, {"dim1"}})}, {"permute", row<permute>({{"dims"}})},
    {"flip", row<flip>({{"dims"}})}, {"narrow", row<narrow>({{"dim"}, {"start"}, {"length"}})},
    {"select", row<select>({{"dim"}, {"index"}})}, {"unbind", row<unbind>({{"dim", 0}})},
    {"concat", row<concat>({{"dim", 0}})}, {"stack", row<stack>({{"dim", 0}})},
    {"split", row<split>({{"sizes"}, {"dim", 0}})},
    {"diagonal", row<diagonal>({{"offset", 0}, {"dim1", 0}, {"dim2", 1}})},
    {"pad", row<pad>({{"widths"}})}, {"roll", row<roll>({{"shifts"}, {"dims", Shape()}})},
    {"repeat_interleave", row<repeat_interleave>({{"dim"}})},
    {"tril", row<tril>({{"diagonal", 0}})}, {"triu", row<triu>({{"diagonal", 0}})},
    {"diag", row<diag>({{"diagonal", 0}})}, {"index", row<indexed>()},
    {"index_put", row<index_put>()}, {"embedding", row<embedding>()},
    {"one_hot", row<one_hot>({{"num_classes", -1}})},
  };
}

Catalog others() {
  return {
    {"matmul", row<matmul>()}, {"outer", row<outer>()}, {"linear", row<affine>()},
    {"einsum", row<summed_by>({{"equation"}})},
    {"vector_norm", row<linalg::vector_norm>({{"dim", Shape()}})},
    {"cross", row<linalg::cross>({{"dim", -1}})}, {"cholesky", row<linalg::cholesky>()},
    {"cholesky_ex", row<linalg::cholesky_ex>()}, {"solve", row<linalg::solve>()},
    {"solve_triangular", row<linalg::solve_triangular>()}, {"inv", row<linalg::inv>()},
    {"slogdet", row<linalg::slogdet>()}, {"conv1d", row<with_bias<ConvOptions, conv1d, conv1d>>()},
    {"conv2d", row<with_bias<ConvOptions, conv2d, conv2d>>()},
    {"conv3d", row<with_bias<ConvOptions, conv3d, conv3d>>()},
    {"conv_transpose2d", row<with_bias<ConvTransposeOptions, conv_transpose2d, conv_transpose2d>>()},
    {"max_pool1d", row<max_pool1d>({{"kernel_size"}})},
    {"max_pool2d", row<max_pool2d>({{"kernel_size"}})},
    {"avg_pool1d", row<avg_pool1d>({{"kernel_size"}})},
    {"avg_pool2d", row<avg_pool2d>({{"kernel_size"}})},
    {"adaptive_avg_pool2d", row<adaptive_avg_pool2d>({{"output_size"}})},
    {"interpolate", row<interpolate>()},
    {"scaled_dot_product_attention", row<scaled_dot_product_attention>()},
    {"cross_entropy", row<cross_entropy>()}, {"nll_loss", row<nll_loss>()},
    {"mse_loss", row<mse_loss>()},
    {"binary_cross_entropy_with_logits", row<binary_cross_entropy_with_logits>()},
    {"layer_norm", row<layer_norm>({{"normalized_shape"}})},
    {"rms_norm", row<rms_norm>({{"normalized_shape"}})},
    {"group_norm", row<group_norm>({{"num_groups"}})}, {"batch_norm", row<batch_normalized>()},
    {"zeros", row<zeros>({{"shape"}})}, {"ones", row<ones>({{"shape"}})},
    {"full", row<full>({{"shape"}})}, {"rand", row<rand>({{"shape"}})},
    {"randn", row<randn>({{"shape"}})}, {"arange", row<counted>()},
    {"linspace", row<linspace>({{"start"}, {"end"}, {"steps"}})},
    {"eye", row<identity>({{"rows"}, {"columns"}})},
    {"randint", row<randint>({{"low"}, {"high"}, {"shape"}})}, {"randperm", row<randperm>({{"n"}})},
    {"multinomial", row<multinomial>({{"num_samples"}})},
  };
}
// clang-format on

}  // namespace

const CatalogRow& catalog_row(std::string_view name) {
  static constinit Lazy<Catalog> catalog;
  const Catalog& rows = catalog.get([] {
    Catalog all = elementwise();
    all.merge(along_axes());
    all.merge(others());
    return all;
  });
  const auto found = rows.find(name);
  if (found == rows.end()) fail("needs the name of a public operation, but got \"{}\"", name);
  return found->second;
}

std::vector<Tensor> apply_by_name(std::string_view name, std::span<const Tensor> inputs,
                                  const OpAttributes& attributes) {
  const CatalogRow& row = catalog_row(name);
  const RepeatedDraws draws(attributes);
  TraceReader reader(row, inputs, attributes);
  return row.apply(reader);
}

}  // namespace gradfuse::detail
