#pragma once

#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/attention.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/linalg.h>
#include <gradfuse/ops/losses.h>
#include <gradfuse/ops/normalization.h>
#include <gradfuse/ops/random.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/sorting.h>
#include <gradfuse/ops/windows.h>

#include <array>
#include <string_view>
#include <tuple>

#include "core/diagnostics.h"

/// The names that traces give to the fields of options, and to modes.
namespace gradfuse::detail {

/// Defines `fields_of(options)` and `field_names(options)`. It does not compile unless it lists
/// every field.
#define GRADFUSE_OPTIONS(Type, ...)                  \
  template <class Options>                           \
    requires std::same_as<const Options, const Type> \
  auto fields_of(Options& options) {                 \
    auto& [__VA_ARGS__] = options;                   \
    return std::tie(__VA_ARGS__);                    \
  }                                                  \
  constexpr std::string_view field_names(const Type&) { return #__VA_ARGS__; }

GRADFUSE_OPTIONS(LeakyReluOptions, negative_slope)
GRADFUSE_OPTIONS(EluOptions, alpha)
GRADFUSE_OPTIONS(GeluOptions, approximate)
GRADFUSE_OPTIONS(SoftplusOptions, beta, threshold)
GRADFUSE_OPTIONS(DropoutOptions, training, generator)
GRADFUSE_OPTIONS(PadOptions, mode, value)
GRADFUSE_OPTIONS(AttentionOptions, attn_mask, dropout_p, is_causal, scale, enable_gqa)
GRADFUSE_OPTIONS(TensorOptions, dtype)
GRADFUSE_OPTIONS(EmbeddingOptions, padding_idx)
GRADFUSE_OPTIONS(IndexPutOptions, accumulate)
GRADFUSE_OPTIONS(linalg::VectorNormOptions, ord, keepdim, dtype)
GRADFUSE_OPTIONS(linalg::CholeskyOptions, upper)
GRADFUSE_OPTIONS(linalg::SolveOptions, left)
GRADFUSE_OPTIONS(linalg::SolveTriangularOptions, upper, left, unitriangular)
GRADFUSE_OPTIONS(CrossEntropyOptions, reduction, weight, ignore_index, label_smoothing)
GRADFUSE_OPTIONS(NllLossOptions, reduction, weight, ignore_index)
GRADFUSE_OPTIONS(BinaryCrossEntropyOptions, reduction, weight, pos_weight)
GRADFUSE_OPTIONS(MseLossOptions, reduction, weight)
GRADFUSE_OPTIONS(LayerNormOptions, weight, bias, eps)
GRADFUSE_OPTIONS(RmsNormOptions, weight, eps)
GRADFUSE_OPTIONS(GroupNormOptions, weight, bias, eps)
GRADFUSE_OPTIONS(BatchNormOptions, weight, bias, training, momentum, eps)
GRADFUSE_OPTIONS(RandomOptions, dtype, generator)
GRADFUSE_OPTIONS(MultinomialOptions, replacement, generator)
GRADFUSE_OPTIONS(ReduceOptions, keepdim)
GRADFUSE_OPTIONS(SumOptions, keepdim, dtype)
GRADFUSE_OPTIONS(VarianceOptions, keepdim, correction)
GRADFUSE_OPTIONS(CumulativeOptions, dtype)
GRADFUSE_OPTIONS(SortOptions, descending)
GRADFUSE_OPTIONS(TopkOptions, largest)
GRADFUSE_OPTIONS(ConvOptions, stride, padding, dilation, groups, same_padding)
GRADFUSE_OPTIONS(ConvTransposeOptions, stride, padding, output_padding, groups, dilation)
GRADFUSE_OPTIONS(MaxPoolOptions, stride, padding, dilation, ceil_mode)
GRADFUSE_OPTIONS(AvgPoolOptions, stride, padding, ceil_mode, count_include_pad)
GRADFUSE_OPTIONS(InterpolateOptions, size, scale_factor, mode, align_corners)

#undef GRADFUSE_OPTIONS

template <class T>
concept OperationOptions = requires(T& options) { fields_of(options); };

/// Calls `visit(name, field)` for each.
template <OperationOptions Options, class Visit>
void for_each_field(Options& options, const Visit& visit) {
  std::string_view names = field_names(options);
  std::apply([&](auto&... field) { (visit(take_name(names), field), ...); }, fields_of(options));
}

/// A copy of the options in which each variable has been read. An operation and its trace then see
/// the same read.
template <OperationOptions Options>
Options with_variables_read(Options options) {
  for_each_field(options, []<class Field>(std::string_view, Field& field) {
    if constexpr (std::same_as<Field, StoredOperand>) {
      field = field.operand();
    } else if constexpr (std::same_as<Field, std::optional<StoredOperand>>) {
      if (field) field = field->operand();
    }
  });
  return options;
}

/// What a trace stores as the attribute of an option that is not a plain number. The option's
/// tensor is then the trace's next input.
inline constexpr std::string_view tensor_attribute = "tensor";

// Each is in the order of its enumeration.
constexpr std::array<std::string_view, 2> names_of(GeluApproximation) { return {"none", "tanh"}; }
constexpr std::array<std::string_view, 3> names_of(Reduction) { return {"none", "mean", "sum"}; }
constexpr std::array<std::string_view, 4> names_of(PadMode) {
  return {"constant", "reflect", "replicate", "circular"};
}
constexpr std::array<std::string_view, 4> names_of(Interpolation) {
  return {"nearest", "linear", "bilinear", "trilinear"};
}
inline auto names_of(DType) {
  std::array<std::string_view, dtype_table.size()> names;
  for (const DTypeInfo& row : dtype_table) names[static_cast<size_t>(row.dtype)] = row.name;
  return names;
}

template <class T>
inline constexpr bool is_optional = false;
template <class T>
inline constexpr bool is_optional<std::optional<T>> = true;

}  // namespace gradfuse::detail
