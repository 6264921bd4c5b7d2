#include "ir/view.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "core/diagnostics.h"

namespace gradfuse::detail {
namespace {

bool is_empty(const Shape& sizes) {
  return std::ranges::any_of(sizes, [](const Dim& size) { return is(size, 0); });
}

}  // namespace

View View::row_major(const Shape& sizes) {
  View view = repeating(sizes);
  Dim stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    view.strides[axis] = stride;
    stride = stride * sizes[axis];
  }
  return view;
}

View View::repeating(const Shape& sizes) {
  View view{sizes};
  view.strides.resize(sizes.size(), 0);
  return view;
}

std::optional<View> apply_view(const View& view, Prim prim, const Attributes& attributes) {
  if (prim == Prim::Reshape) return reshaped(view, attributes.as<attr::NewShape>().shape);
  if (prim == Prim::Permute) return permuted(view, attributes.as<attr::Permute>().axes);
  View result = view;
  if (prim == Prim::Slice) {
    const auto& [axis, start, length] = attributes.as<attr::Slice>();
    result.offset = view.offset + start * view.strides[axis];
    result.sizes[axis] = length;
    return result;
  }
  if (prim == Prim::Flip) {
    Dim& stride = result.strides[attributes.axis()];
    result.offset = view.offset + (view.sizes[attributes.axis()] - 1) * stride;
    stride = -stride;
    return result;
  }
  if (prim == Prim::Window) {
    const auto& [axis, count, size, step, dilation] = attributes.as<attr::Window>();
    result.sizes[axis] = count;
    result.strides[axis] = view.strides[axis] * step;
    result.sizes.push_back(size);
    result.strides.push_back(view.strides[axis] * dilation);
    return result;
  }
  if (prim != Prim::Expand) fail("internal error: {} is no view", info(prim).name);
  result.sizes = attributes.as<attr::NewShape>().shape;
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (is(view.sizes[axis], 1)) result.strides[axis] = 0;
  }
  return result;
}

std::vector<int64_t> places_of(const View& view) {
  std::vector<int64_t> places = {hint(view.offset)};
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    std::vector<int64_t> inner;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < hint(view.sizes[axis]); ++i)
        inner.push_back(place + i * hint(view.strides[axis]));
    }
    places = std::move(inner);
  }
  return places;
}

Axes moved_last(size_t rank, const Axes& last) {
  Axes order;
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
    if (std::ranges::count(last, axis) == 0) order.push_back(axis);
  }
  order.append(last.begin(), last.end());
  return order;
}

void insert_axis(View& view, size_t axis, const Dim& size, const Dim& stride) {
  view.sizes.insert_at(axis, size);
  view.strides.insert_at(axis, stride);
}

std::pair<View, View> split_axes(const View& view, size_t count) {
  const auto [sizes, strides] = std::pair(view.sizes.begin() + count, view.strides.begin() + count);
  return {{Shape(view.sizes.begin(), sizes), Shape(view.strides.begin(), strides), view.offset},
          {Shape(sizes, view.sizes.end()), Shape(strides, view.strides.end())}};
}

bool has_symbols(const View& view) {
  return view.offset.is_symbolic() || std::ranges::any_of(view.sizes, &Dim::is_symbolic) ||
         std::ranges::any_of(view.strides, &Dim::is_symbolic);
}

View permuted(const View& view, const Axes& order) {
  View result{.offset = view.offset};
  for (const int64_t axis : order) {
    result.sizes.push_back(view.sizes[static_cast<size_t>(axis)]);
    result.strides.push_back(view.strides[static_cast<size_t>(axis)]);
  }
  return result;
}

Axes inverse(const Axes& order) {
  Axes back = order;
  for (size_t i = 0; i < order.size(); ++i)
    back[static_cast<size_t>(order[i])] = static_cast<int64_t>(i);
  return back;
}

Axes memory_order(const View& view, size_t count) {
  const auto moves = [&](size_t axis) {
    return !is(view.sizes[axis], 1) && !is(view.strides[axis], 0);
  };
  std::vector<std::pair<int64_t, int64_t>> moving;
  for (size_t axis = 0; axis < count; ++axis) {
    if (moves(axis)) moving.emplace_back(-std::abs(hint(view.strides[axis])), axis);
  }
  std::ranges::sort(moving);
  Axes order = in_order(view.sizes.size());
  for (size_t axis = 0, next = 0; axis < count; ++axis) {
    if (moves(axis)) order[axis] = moving[next++].second;
  }
  return order;
}

View without_repeats(View view) {
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (is(view.strides[axis], 0)) view.sizes[axis] = 1;
  }
  return view;
}

bool same(const View& a, const View& b) {
  return same(a.sizes, b.sizes) && same(a.strides, b.strides) && same(a.offset, b.offset);
}

View coalesced(const View& view) {
  if (is_empty(view.sizes)) return {Shape(0), Shape(1)};
  View result{.offset = view.offset};
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    const Dim& size = view.sizes[axis];
    if (is(size, 1)) continue;
    if (!result.sizes.empty() && same(result.strides.back(), view.strides[axis] * size)) {
      result.sizes.back() = result.sizes.back() * size;
      result.strides.back() = view.strides[axis];
    } else {
      result.sizes.push_back(size);
      result.strides.push_back(view.strides[axis]);
    }
  }
  return result;
}

std::optional<View> reshaped(const View& view, const Shape& sizes) {
  View rest = coalesced(view);
  View result = View::repeating(sizes);
  result.offset = rest.offset;
  for (size_t axis = sizes.size(); axis-- > 0 && !rest.sizes.empty();) {
    if (is(sizes[axis], 1)) continue;
    result.strides[axis] = rest.strides.back();
    rest.strides.back() = rest.strides.back() * sizes[axis];
    // The outermost coalesced axis covers all the new axes that remain, so there is no need to
    // check that they divide it.
    if (rest.sizes.size() == 1) continue;
    const std::optional<Dim> left = divide_exactly(rest.sizes.back(), sizes[axis]);
    if (!left) return std::nullopt;
    rest.sizes.back() = *left;
    if (is(*left, 1)) {
      rest.sizes.pop_back();
      rest.strides.pop_back();
    }
  }
  return result;
}

bool is_sequential(const View& view) {
  const View walk = coalesced(view);
  return is(walk.offset, 0) &&
         (walk.sizes.empty() || (walk.sizes.size() == 1 && is(walk.strides[0], 1)));
}

std::optional<Shape> common_split(const Shape& a, const Shape& b) {
  Shape left = a;
  Shape right = b;
  Shape split;
  while (true) {
    while (!left.empty() && is(left.back(), 1)) left.pop_back();
    while (!right.empty() && is(right.back(), 1)) right.pop_back();
    if (left.empty() && right.empty()) return split;
    if (left.empty() || right.empty()) return std::nullopt;

    std::optional<Dim> rest = divide_exactly(left.back(), right.back());
    if (!rest) {
      std::swap(left, right);
      rest = divide_exactly(left.back(), right.back());
    }
    if (!rest) return std::nullopt;
    split.insert_at(0, right.back());
    left.back() = *rest;
    right.pop_back();
  }
}

std::string to_string(const View& view) {
  return fmt::format("{} by {} from {}", view.sizes, view.strides, view.offset);
}

std::optional<size_t> densest_axis(const View& view) {
  for (const int64_t wanted : {1, 2}) {
    const Dim* found =
        std::ranges::find_if(view.strides, [&](const Dim& stride) { return is(stride, wanted); });
    if (found != view.strides.end()) return static_cast<size_t>(found - view.strides.begin());
  }
  return std::nullopt;
}

}  // namespace gradfuse::detail
