#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/prim.h"

namespace gradfuse::detail {

/// A walk over flat memory: the element at `index` is at `offset + sum(index * strides)`.
struct View {
  Shape sizes = {};
  Shape strides = {};
  Dim offset = 0;

  static View row_major(const Shape& sizes);
  /// A view whose strides are all 0, so that every index reads the same element.
  static View repeating(const Shape& sizes);
};

/// The view that a view primitive makes of `view`, or nothing if it needs a copy first.
std::optional<View> apply_view(const View& view, Prim prim, const Attributes& attributes);

/// All axes in order, but for `last`, which come after the others.
Axes moved_last(size_t rank, const Axes& last);
inline Axes in_order(size_t rank) { return moved_last(rank, {}); }

void insert_axis(View& view, size_t axis, const Dim& size, const Dim& stride);

/// The first `count` axes, which keep the offset, and the others.
std::pair<View, View> split_axes(const View& view, size_t count);

View permuted(const View& view, const Axes& order);

/// The order that undoes `order`.
Axes inverse(const Axes& order);

/// A permutation that sorts the first `count` axes from the largest stride to the smallest. Later
/// axes keep their places, and so does any axis with a size of 1 or a stride of 0.
Axes memory_order(const View& view, size_t count);

/// The view without its broadcasting: each axis with a stride of 0 gets a size of 1.
View without_repeats(View view);

bool same(const View& a, const View& b);

bool has_symbols(const View& view);

/// The same walk over as few axes as possible.
View coalesced(const View& view);

/// The same walk over other axes, or nothing if one of those would need two strides.
std::optional<View> reshaped(const View& view, const Shape& sizes);

/// Whether the view visits 0, 1, 2, ... in order.
bool is_sequential(const View& view);

/// The fewest axes that split both `a` and `b`, which have equal products: [6, 4] and [2, 12] give
/// [2, 3, 4]. There are none for [6, 4] and [4, 6].
std::optional<Shape> common_split(const Shape& a, const Shape& b);

/// The offset of each element of a view with fixed sizes and strides, in row-major order.
std::vector<int64_t> places_of(const View& view);

std::string to_string(const View& view);

/// The axis along which the elements are neighbours, or else every other one, as one part of
/// complex numbers is.
std::optional<size_t> densest_axis(const View& view);

}  // namespace gradfuse::detail
