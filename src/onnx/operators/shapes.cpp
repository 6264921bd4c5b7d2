#include "onnx/operators/table.h"

namespace gradfuse::detail::importer {
namespace {

Results run_shape(const Call& call) {
  const Shape shape = call.value(0).shape();
  const auto rank = static_cast<int64_t>(shape.size());
  const auto bound = [&](std::string_view name, int64_t otherwise) {
    const int64_t axis = call.integer(name, otherwise);
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound("start", 0), end = std::max(start, bound("end", rank));
  return Value(SizeTensor{int64, end - start, {shape.begin() + start, shape.begin() + end}});
}

Results run_reshape(const Call& call) {
  const Tensor x = call[0];
  Shape shape = call.sizes(1);
  for (size_t axis = 0; axis < shape.size() && !call.flag("allowzero"); ++axis) {
    if (shape[axis] == 0) shape[axis] = x.size(static_cast<int64_t>(axis));
  }
  return reshape(x, shape);
}

Results run_flatten(const Call& call) {
  const Tensor x = call[0];
  const int64_t given = call.integer("axis", 1);
  const auto axis = static_cast<size_t>(given == x.dim() ? given : call.axis(1));
  const std::span<const Dim> sizes = x.shape();
  return reshape(x, {product(sizes.first(axis)), product(sizes.subspan(axis))});
}

/// Distinct, in rising order, and counted from the front.
Axes ordered_axes(const Shape& given, size_t rank) {
  Axes axes;
  for (const Dim& axis : given) axes.push_back(from_front(axis.specialize(), rank));
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end())
    fail<IndexError>("the axes must be distinct, but got {}", given);
  return axes;
}

Results run_squeeze(const Call& call) {
  const Tensor x = call[0];
  const Shape given = call.sizes(1, "axes").value_or(Shape());
  if (given.empty()) return squeeze(x);
  const Axes axes = ordered_axes(given, x.shape().size());
  if (std::ranges::any_of(axes, [&](int64_t axis) { return x.size(axis) != 1; }))
    fail<ShapeError>("the axes {} must have a size of 1, but got {}", given, x.shape());
  return squeeze(x, axes);
}

Results run_unsqueeze(const Call& call) {
  Shape shape = call.value(0).shape();
  const Shape given = call.sizes(1, "axes").value_or(Shape());
  for (const int64_t axis : ordered_axes(given, shape.size() + given.size()))
    shape.insert_at(static_cast<size_t>(axis), 1);
  return reshape(call[0], shape);
}

Results run_transpose(const Call& call) {
  const Tensor x = call[0];
  Axes order = call.integers("perm");
  for (int64_t axis = order.empty() ? x.dim() : 0; axis-- > 0;) order.push_back(axis);
  return permute(x, order);
}

/// Unlike `expand`, it also broadcasts the shape to the tensor.
Results run_expand(const Call& call) {
  const Tensor x = call[0];
  Shape shape = call.sizes(1);
  while (shape.size() < x.shape().size()) shape.insert_at(0, 1);
  const size_t added = shape.size() - x.shape().size();
  for (size_t axis = added; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) shape[axis] = x.shape()[axis - added];
  }
  return expand(x, shape);
}

Results run_split(const Call& call) {
  const Tensor x = call[0];
  const int64_t axis = call.axis(0);
  Shape sizes = call.sizes(1, "split").value_or(Shape());
  if (sizes.empty()) {
    const auto parts = std::ssize(call.step().outputs);
    const Dim each = divide_up(x.size(axis), parts);
    for (Dim left = x.size(axis); std::ssize(sizes) < parts; left -= sizes.back())
      sizes.push_back(std::min(each, left));
  }
  return sizes.size() == 1 ? Results(x) : Results(split(x, sizes, axis));
}

/// Exporters write the limits of `int32` or `int64` for "to the end". Comparing a symbolic size
/// with those would be a needless guard.
std::optional<Dim> slice_bound(const Dim& bound, bool is_open_above) {
  const int64_t number = bound.is_symbolic() ? 0 : hint(bound);
  const bool is_highest = number == INT32_MAX || number > INT64_MAX / 2;
  const bool is_lowest = number == INT32_MIN || number == -INT32_MAX || number < INT64_MIN / 2;
  return (is_open_above ? is_highest : is_lowest) ? std::nullopt : std::optional(bound);
}

Results run_slice(const Call& call) {
  const Tensor x = call[0];
  const Shape starts = call.sizes(1, "starts").value_or(Shape());
  const Shape ends = call.sizes(2, "ends").value_or(Shape());
  const std::optional<Shape> axes = call.sizes(3, "axes");
  const Axes steps = call.has(4) ? call.integers(4) : call.integers("", starts.size(), 1);
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      (axes && axes->size() != starts.size()))
    fail<ShapeError>("needs as many ends, axes and steps as starts, which are {}", starts);
  std::vector<Index> indices(x.shape().size(), Slice());
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = axes ? (*axes)[i].specialize() : static_cast<int64_t>(i);
    indices[from_front(axis, indices.size())] =
        Slice(slice_bound(starts[i], steps[i] < 0), slice_bound(ends[i], steps[i] > 0), steps[i]);
  }
  return x.index(indices);
}

/// Pads one axis by looking up each element, so the padding may be wider than the axis.
Tensor padded_by_index(const Tensor& input, int64_t axis, const Dim& before, const Dim& after,
                       std::string_view mode) {
  const Dim cut = std::max<Dim>(-before, 0),
            length = input.size(axis) - cut + std::min<Dim>(after, 0);
  const Tensor x = narrow(input, axis, cut, length);
  Tensor index = arange(-before - cut, length + std::max<Dim>(after, 0));
  if (mode == "edge" || length == 1) {
    index = clamp(index, 0, length - 1);
  } else if (mode == "wrap") {
    index = remainder(index, length);
  } else {
    index = length - 1 - abs(remainder(index, 2 * length - 2) - (length - 1));
  }
  return index_select(x, axis, index);
}

Results run_pad(const Call& call) {
  Tensor x = call[0];
  const Shape widths = call.sizes(1, "pads").value_or(Shape());
  const Axes axes = call.has(3) ? call.integers(3) : axes_between(0, x.dim());
  if (widths.size() != 2 * axes.size())
    fail<ShapeError>("needs two widths for each of {} axes, but got {}", axes.size(), widths);
  const std::string_view mode = call.choice("mode", {"constant", "reflect", "edge", "wrap"});
  Shape pairs;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.shape().size());
    Dim before = widths[i], after = widths[i + axes.size()];
    if (is(before, 0) && is(after, 0)) continue;
    if (mode != "constant") {
      x = padded_by_index(x, axis, before, after, mode);
    } else if (std::min(before, after) < -x.size(axis)) {
      // All of the axis is cropped, and some of the padding too.
      after += std::exchange(before, -x.size(axis)) + x.size(axis);
    }
    const auto place = static_cast<size_t>(2 * (x.dim() - 1 - axis));
    pairs.resize(std::max(pairs.size(), place + 2), 0);
    pairs[place] = before;
    pairs[place + 1] = after;
  }
  if (mode != "constant" || pairs.empty()) return x;
  if (!call.has(2)) return pad(x, pairs, {.value = call.real("value", 0)});
  return pad(x, pairs,
             {.value = call.value(2).shape().empty() ? call.operand(2) : reshape(call[2], {})});
}

Results run_center_crop_pad(const Call& call) {
  const Tensor x = call[0];
  const Shape sizes = call.sizes(1);
  const Axes given = call.integers("axes"), axes = given.empty() ? axes_between(0, x.dim()) : given;
  if (sizes.size() != axes.size())
    fail<ShapeError>("needs {} sizes, but got {}", axes.size(), sizes);
  Shape pairs;
  pairs.resize(2 * x.shape().size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = from_front(axes[i], x.shape().size());
    const Dim more = sizes[i] - x.size(axis), before = more < 0 ? -(-more / 2) : more / 2;
    pairs[2 * (x.dim() - 1 - axis)] = before;
    pairs[2 * (x.dim() - 1 - axis) + 1] = more - before;
  }
  return pad(x, pairs);
}

/// In the default mode, a channel's position in its block comes before the channel.
Results run_depth_to_space(const Call& call) {
  Tensor x = of_rank(call[0], 4, 4);
  const int64_t block = call.integer("blocksize");
  if (call.choice("mode", {"DCR", "CRD"}) == "DCR")
    x = flatten(transpose(unflatten(x, 1, {Dim(block) * block, -1}), 1, 2), 1, 2);
  return pixel_shuffle(x, block);
}

Results run_space_to_depth(const Call& call) {
  const int64_t block = call.integer("blocksize");
  const Tensor y = pixel_unshuffle(of_rank(call[0], 4, 4), block);
  if (call.choice("mode", {"DCR", "CRD"}) == "CRD") return y;
  return flatten(transpose(unflatten(y, 1, {-1, Dim(block) * block}), 1, 2), 1, 2);
}

Results run_trilu(const Call& call) {
  const Tensor x = of_rank(call[0], 2, INT32_MAX);
  const Tensor diagonals = arange(x.size(-1)) - unsqueeze(arange(x.size(-2)), 1);
  const Operand first = call.has(1) ? Operand(reshape(call[1], {})) : Operand(0);
  return where(call.flag("upper", true) ? diagonals >= first : diagonals <= first, x,
               zeros({}, {x.dtype()}));
}

}  // namespace

Operators shape_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  constexpr Operator::Inputs measured{.types_only = at(0)};
  return {
      {"Shape", run_shape, Other, measured},
      {"Size",
       [](C c) -> Results { return Value(SizeTensor{int64, {}, {product(c.value(0).shape())}}); },
       Other, measured},
      {"Identity", [](C c) -> Results { return c.inputs()[0]; }},
      {"Reshape", run_reshape, Moves, {2, at(1)}},
      {"Flatten", run_flatten, Moves},
      {"Squeeze", run_squeeze, Moves, {1, at(1)}},
      {"Unsqueeze", run_unsqueeze, Moves, {1, at(1)}},
      {"Transpose", run_transpose, Moves},
      {"Concat", [](C c) -> Results { return concat(c.tensors(), c.axis({})); }, Moves},
      {"Split", run_split, Moves, {1, at(1)}},
      {"Slice", run_slice, Moves, {1, at(1, 2, 3, 4)}},
      {"Expand", run_expand, Moves, {2, at(1)}},
      {"Tile", [](C c) -> Results { return tile(c[0], c.sizes(1)); }, Moves, {2, at(1)}},
      {"Pad", run_pad, Small, {.on_host = at(1, 3), .better_on_host = at(2), .frozen = at(2)}},
      {"CenterCropPad", run_center_crop_pad, Other, {2, at(1)}},
      {"DepthToSpace", run_depth_to_space},
      {"SpaceToDepth", run_space_to_depth},
      {"Trilu", run_trilu},
  };
}

}  // namespace gradfuse::detail::importer
