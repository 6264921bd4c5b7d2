#pragma once

#include <gradfuse/operand.h>

#include "io/encodings.h"

namespace gradfuse::detail::importer {

/// An element type of ONNX. One that gradfuse lacks is *narrow*: its values lie in a wider dtype.
struct ElementType {
  std::string_view name;
  /// Unset for strings.
  std::optional<DType> dtype;
  /// Those of a narrow type in the file, and else 0.
  int bits = 0;
  /// The rest describes a narrow type. An integer has only a `largest`.
  double largest = 0;
  int fraction_bits = 0;
  /// The exponent of the smallest normal number.
  int lowest_exponent = 0;
  io::files::Float8 float8 = io::files::Float8::None;
};

/// By the number of a `TensorProto.DataType`. It is null if there is no such type.
const ElementType* find_element_type(int64_t code);
/// It raises for a type that no tensor can have.
const ElementType& element_type(int64_t code);
const ElementType& element_type(DType dtype);

struct Rounding {
  /// Whether a number beyond an 8-bit float's range becomes its largest, and not NaN or infinity.
  bool saturates = true;
  /// For the type that has only powers of two: "up", "down" or "nearest".
  std::string_view direction = "up";
};

/// What ONNX's `Cast` gives.
Tensor converted(const Tensor& x, const ElementType& type, const Rounding& rounding = {});

}  // namespace gradfuse::detail::importer
