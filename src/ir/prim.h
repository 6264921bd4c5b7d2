#pragma once

#include <array>
#include <span>
#include <string_view>

#include "ir/attributes.h"

namespace gradfuse::detail {

/// The operations of a graph. `primitives.inc` describes each.
enum class Prim : uint8_t {
#define PRIMITIVE(Name, ...) Name,
#define ELEMENTWISE(Name, ...) Name,
#define FACTORIZATION(Name, ...) Name,
#define LOWERED(Name, ...) Name,
#include "ir/primitives.inc"
};

inline constexpr size_t prim_count = static_cast<size_t>(Prim::Result) + 1;

// These are subsets of `Prim`. Code that has to treat each primitive of one kind switches over its
// subset, with no default, so it does not compile until it has a case for a new one.

enum class ElementwisePrim : uint8_t {
#define PRIMITIVE(Name, ...)
#define ELEMENTWISE(Name, ...) Name = static_cast<uint8_t>(Prim::Name),
#define FACTORIZATION(Name, ...)
#define LOWERED(Name, ...)
#include "ir/primitives.inc"
};

/// All others that a backend can get.
enum class StructuredPrim : uint8_t {
#define PRIMITIVE(Name, ...) Name = static_cast<uint8_t>(Prim::Name),
#define ELEMENTWISE(Name, ...)
#define FACTORIZATION(Name, ...) Name = static_cast<uint8_t>(Prim::Name),
#define LOWERED(Name, ...)
#include "ir/primitives.inc"
};

enum class FactorizationPrim : uint8_t {
#define PRIMITIVE(Name, ...)
#define ELEMENTWISE(Name, ...)
#define FACTORIZATION(Name, ...) Name = static_cast<uint8_t>(Prim::Name),
#define LOWERED(Name, ...)
#include "ir/primitives.inc"
};

enum class PrimKind : uint8_t {
  Source,
  Identity,
  Elementwise,
  View,
  Reduction,
  Factorization,
  Other
};

/// When a primitive raises because of the values of its operands.
enum class CanFail : uint8_t {
  Never,
  Always,
  OnBadIndex,  // Its second operand indexes its first.
  IfAsked,     // By `attr::Solve`.
  IfCalleeCan,
};

/// The arity of a primitive that takes one operand or more.
inline constexpr size_t variadic = SIZE_MAX;

using OperandTypes = std::span<const TensorType* const>;

/// One row of the table of primitives.
struct PrimInfo {
  /// Whether `to_real_graph` removes it.
  bool is_lowered;
  std::string_view name;
  PrimKind kind;
  size_t arity;
  /// Makes the primitive's struct of attributes with default values, for a reader to fill in.
  Attributes (*blank_attributes)();
  /// The position of that struct in `Attributes::Variant`.
  size_t attributes_index;
  CanFail can_fail;
  int cost;
  /// For each result, a function that checks the operands and gives the result's type. The unused
  /// entries are null.
  std::array<TensorType (*)(OperandTypes, const Attributes&), 4> signatures;

  bool has_attributes() const { return attributes_index != 0; }
};

const PrimInfo& info(Prim prim);

inline bool is_elementwise(Prim prim) { return info(prim).kind == PrimKind::Elementwise; }

/// A node of such a primitive, or a call, has no value of its own. `Result` nodes select its
/// results. In a flattened graph and on a tape, they all follow it in order.
inline bool has_several_results(Prim prim) {
  return prim == Prim::Call || info(prim).signatures[1];
}

size_t count_results(Prim prim, const Attributes& attributes);

/// The type of one of a primitive's results. Raises if the operands or the attributes do not suit
/// it.
TensorType result_type(Prim prim, OperandTypes operands, const Attributes& attributes,
                       size_t position = 0);

}  // namespace gradfuse::detail
