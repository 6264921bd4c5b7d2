#pragma once

#include "onnx/call.h"

namespace gradfuse::detail::importer {

/// The versions of the default operator set that are known.
inline constexpr int64_t oldest_opset = 7, newest_opset = 29;

/// A set of positions among an operator's inputs.
template <class... Positions>
constexpr uint32_t at(Positions... positions) {
  return (0U | ... | (1U << positions));
}

constexpr bool is_among(uint32_t positions, size_t position) {
  return position < 32 && (positions >> position & 1U) != 0;
}

struct Operator {
  enum class Kind : uint8_t {
    Other,
    /// Its results are elements of its first input, or for `Concat` of any.
    Moves,
    /// Small inputs give small results, so it can be host work.
    Small,
    Random
  };

  struct Inputs {
    /// How many it has at least.
    size_t least = 1;
    /// Those whose elements it reads on the host, as sizes or axes.
    uint32_t on_host = 0;
    /// Those that may be tensors, but give a simpler graph if they are known.
    uint32_t better_on_host = 0;
    /// Those of which it needs only the dtype and the shape.
    uint32_t types_only = 0;
    /// Those that are not learned by gradient descent, such as running statistics.
    uint32_t frozen = 0;
  };

  /// A literal, so that it ends in a zero and is never freed.
  std::string_view name;
  Results (*run)(const Call&);
  Kind kind = Kind::Other;
  Inputs inputs = {};
  /// If it is set, it gives the reason why a node cannot be run, or null.
  const char* (*refusal)(const Step&) = nullptr;
};

using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators reduction_operators();
Operators shape_operators();
Operators indexing_operators();
Operators factory_operators();
Operators product_operators();
Operators convolution_operators();
Operators pool_operators();
Operators resize_operators();
Operators normalization_operators();
Operators attention_operators();
Operators recurrent_operators();
Operators quantization_operators();
Operators control_operators();
Operators sequence_operators();
Operators signal_operators();
Operators detection_operators();

/// Null if it is not supported.
const Operator* find_operator(std::string_view name);
/// Why a step of a supported operator cannot be run, or else nothing.
std::string problem_of(const Step& step);

/// What an operator does to sizes. It gives nothing for inputs that it has no rule for.
using SizeRule = std::optional<SizeTensor> (*)(const Call&);
SizeRule size_rule(std::string_view name);

/// Shared by the quantised operators and the plain ones.
Tensor convolved(const Call& call, const Tensor& x, const Tensor& weight, const Tensor& bias);
const char* refuse_many_axes(const Step& step);
/// The quotient of integers, rounded toward zero, or that of floats.
Tensor quotient(const Tensor& a, const Tensor& b);

}  // namespace gradfuse::detail::importer
