#pragma once

#include <gradfuse/detail/function_ref.h>
#include <gradfuse/operand.h>

#include <memory>
#include <tuple>
#include <variant>

#include "core/tensor_type.h"
#include "ir/checks.h"

namespace gradfuse::detail {

class Subgraph;

/// A node's attributes are the fixed parameters that it has besides its operands, such as an axis.
/// `primitives.inc` says which of these structs each primitive takes. An axis is never negative.
namespace attr {

/// Lists a struct's members for the functions below. Program files and users' backends get them in
/// this order, so it must not change.
#define GRADFUSE_ATTRIBUTES(...)                        \
  auto fields() { return std::tie(__VA_ARGS__); }       \
  auto fields() const { return std::tie(__VA_ARGS__); } \
  static constexpr std::string_view field_names = #__VA_ARGS__;

struct None {
  GRADFUSE_ATTRIBUTES()
};

struct Input {
  DType dtype;
  Shape shape;
  GRADFUSE_ATTRIBUTES(dtype, shape)
};

struct Constant {
  DType dtype;
  Shape shape = {};
  /// The value of every element.
  Number value = {};
  GRADFUSE_ATTRIBUTES(dtype, shape, value)
};

struct Size {
  Dim size;
  GRADFUSE_ATTRIBUTES(size)
};

struct Cast {
  DType dtype;
  GRADFUSE_ATTRIBUTES(dtype)
};

struct Check {
  CheckRole role;
  /// Each value must be in [0, `bound`).
  Dim bound;
  GRADFUSE_ATTRIBUTES(role, bound)
};

struct NewShape {
  Shape shape;
  GRADFUSE_ATTRIBUTES(shape)
};

struct Along {
  size_t axis;
  GRADFUSE_ATTRIBUTES(axis)
};

struct Permute {
  /// The old axis for each new one.
  Axes axes;
  GRADFUSE_ATTRIBUTES(axes)
};

struct Reduce {
  /// The axes to remove, in rising order.
  Axes axes;
  GRADFUSE_ATTRIBUTES(axes)
};

struct Slice {
  size_t axis;
  Dim start, length;
  GRADFUSE_ATTRIBUTES(axis, start, length)
};

struct Window {
  size_t axis;
  /// `count` windows start `step` apart. Each has `size` elements that are `dilation` apart.
  Dim count, size, step, dilation;
  GRADFUSE_ATTRIBUTES(axis, count, size, step, dilation)
};

struct OverlapAdd {
  size_t axis;
  /// The size of the result along `axis`.
  Dim length;
  Dim step, dilation;
  GRADFUSE_ATTRIBUTES(axis, length, step, dilation)
};

struct Convolve {
  /// Each has an entry for each axis of the image. `sizes` are those of the result.
  SmallVector<int64_t, 3> strides, dilations;
  Shape sizes;
  GRADFUSE_ATTRIBUTES(strides, dilations, sizes)
};

struct Concat {
  size_t axis;
  /// The size of each part along `axis`.
  Shape lengths;
  GRADFUSE_ATTRIBUTES(axis, lengths)
};

struct Sort {
  bool descending;
  GRADFUSE_ATTRIBUTES(descending)
};

struct Solve {
  /// Whether a singular matrix is an error. If not, it gives infinities or NaNs.
  bool raises;
  /// Whether the factors are those of the matrix's transpose.
  bool is_transposed = false;
  GRADFUSE_ATTRIBUTES(raises, is_transposed)
};

struct Call {
  std::shared_ptr<const Subgraph> callee;
  /// A value for each of the callee's symbols.
  Shape sizes = {};
  GRADFUSE_ATTRIBUTES(callee, sizes)
};

struct Result {
  /// Which of its operand's results the node selects.
  size_t position;
  GRADFUSE_ATTRIBUTES(position)
};

#undef GRADFUSE_ATTRIBUTES

}  // namespace attr

/// One of the structs in `attr`.
class Attributes {
 public:
  using Variant =
      std::variant<attr::None, attr::Input, attr::Constant, attr::Size, attr::Cast, attr::Check,
                   attr::NewShape, attr::Along, attr::Permute, attr::Reduce, attr::Slice,
                   attr::Window, attr::OverlapAdd, attr::Convolve, attr::Concat, attr::Sort,
                   attr::Solve, attr::Call, attr::Result>;

  Attributes() = default;
  template <class T>
    requires std::constructible_from<Variant, T>
  Attributes(T value) : value_(std::move(value)) {}

  /// Throws unless it holds a `T`. A node's primitive tells the caller which struct to ask for.
  template <class T>
  const T& as() const {
    return std::get<T>(value_);
  }
  template <class T>
  T& as() {
    return std::get<T>(value_);
  }
  template <class T>
  const T* find() const {
    return std::get_if<T>(&value_);
  }
  /// The member `axis`, of any struct that has one.
  size_t axis() const;
  size_t& axis();

  const Variant& variant() const { return value_; }
  Variant& variant() { return value_; }

 private:
  Variant value_;
};

bool same(const Attributes& a, const Attributes& b);
/// The same, but the values of two constants may differ.
bool same_but_for_value(const Attributes& a, const Attributes& b);

/// Visits each `Dim` among the members.
void for_each_size(const Attributes& attributes, FunctionRef<void(const Dim&)> visit);
bool has_symbols(const Attributes& attributes);
Attributes with_each_size(Attributes attributes, FunctionRef<Dim(const Dim&)> change);
Attributes with_sizes(const Attributes& attributes, const Substitution& sizes);

/// Attributes as plain lists, which is how program files, users' backends and cache keys have them.
struct FlatAttributes {
  std::optional<DType> dtype;
  std::optional<Number> value;
  /// The axes, strides, flags and positions, in the order of the members.
  Axes integers;
  Shape sizes;
};

/// Converts attributes to plain lists. A call's callee has no such form, and is left out.
FlatAttributes as_lists(const Attributes& attributes);
/// Fills in the members of `attributes`. Raises if the lists are too long or too short for them.
void fill_from_lists(const FlatAttributes& flat, Attributes& attributes);

/// Such as " axis=1 start=2 length=3". It leaves out what a node's type shows.
std::string to_string(const Attributes& attributes);

}  // namespace gradfuse::detail
