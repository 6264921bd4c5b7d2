#include <gradfuse/ops/shape.h>
#include <gradfuse/vmap.h>

#include <algorithm>

#include "autodiff/named_trees.h"
#include "autodiff/rules/lanes.h"
#include "core/cell.h"
#include "core/gpu/placement.h"
#include "core/tree.h"
#include "ir/view.h"
#include "ops/operands.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {
namespace {

/// The mapped leaves, each with its axis first.
Tensors mapped_leaves(const NamedTree& arguments, const LeafAxes& axes, std::optional<Dim>& size) {
  Tensors mapped;
  std::string sized_by = "axis_size";
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<int64_t> axis = axes[i];
    if (!axis) continue;
    const Tensor value = arguments.flat.leaves[i].value();
    const std::string name = name_in("argument", arguments, i);
    if (*axis < -value.dim() || *axis >= value.dim())
      fail<IndexError>("{} needs an axis {}, but got {}", name, *axis, type_of(value));
    if (!size) sized_by = name;
    const Dim examples = size.emplace(size.value_or(value.size(*axis)));
    if (value.size(*axis) != examples) {
      fail<ShapeError>("{} must have {} slices along axis {}, as {} has, but got {}", name,
                       examples, *axis, sized_by, type_of(value));
    }
    Axes order = moved_last(value.shape().size(), wrap_axis(*axis, value.shape().size()));
    std::rotate(order.begin(), order.end() - 1, order.end());
    const Tensor moved = permute(value, order);
    Shape shape = moved.shape();
    shape[0] = examples;
    mapped.push_back(with_shape(moved, shape));
  }
  return mapped;
}

void check_effects(const Captured& function, Randomness randomness) {
  const Feeds& feeds = function.feeds;
  if (host_calls_in(function.graph) == HostCalls::WithEffects)
    raise_opaque_in_vmap("a disabled function");
  if (std::ranges::any_of(feeds.variables, &Feeds::VariableUse::assigned))
    fail("the function must not assign to a variable, but does. Return the value");
  if (!feeds.draws.empty() && randomness == Randomness::Error)
    fail(
        "the function draws random numbers, so randomness must be same or different, but got "
        "error");
}

/// The inputs of a function, of which the first `mapped` have a slice for each example.
Batch examples_of(const Feeds& feeds, std::span<const Tensor> given, size_t mapped, const Dim& size,
                  Randomness randomness) {
  Batch inputs{{given.begin(), given.end()}, Mask(mapped, true)};
  inputs.mapped.resize(given.size());
  if (randomness != Randomness::Different) return inputs;
  for (const Feeds::Draws& draws : feeds.draws) {
    // Each example has a seed of its own.
    const Tensor key = detail::apply(Prim::RandomBits, given.subspan(draws.input, 2));
    inputs.values[draws.input] =
        apply(Prim::RandomBits, {broadcast_to(key, size), positions_along(size, 0)});
    inputs.mapped[draws.input] = true;
  }
  return inputs;
}

Tensor with_axis_at(const Batch& results, const NamedTree& names, size_t leaf,
                    std::optional<int64_t> axis, const Dim& size) {
  if (!axis) {
    if (results.mapped[leaf])
      fail<ShapeError>("{} needs an axis in out_axes, since it is mapped, but got none",
                       name_in("result", names, leaf));
    return results.values[leaf];
  }
  const Tensor value =
      Batch{{results.values[leaf]}, {results.mapped[leaf]}}.with_mapped_axis(size)[0];
  if (*axis < -value.dim() || *axis >= value.dim())
    fail<IndexError>("{} needs an axis {} to map over, but got {}", name_in("result", names, leaf),
                     *axis, type_of(value));
  Axes order = in_order(value.shape().size());
  std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + wrap_axis(*axis, order.size()));
  return permute(value, order);
}

}  // namespace

tree::Flat map_over_axes(const NamedTree& arguments, const LeafAxes& in_axes, TreeFunction function,
                         const LeafAxes& out_axes, std::optional<Dim> given_size,
                         Randomness randomness, Location where) {
  const OpScope op("vmap", where);
  const Tensors mapped = mapped_leaves(arguments, in_axes, given_size);
  if (!given_size) fail<ShapeError>("needs a mapped argument or axis_size, but got neither");
  const Dim size = *given_size;
  check_shape(size);
  std::vector<TensorType> types = types_of(mapped);
  for (TensorType& type : types) type.shape.erase_at(0);

  NamedTree result;
  const Captured captured = capture_function(
      "the function of vmap", types,
      [&](std::span<const Tensor> slices) {
        tree::Flat flat = arguments.flat;
        auto next = slices.begin();
        for (size_t i = 0; i < in_axes.size(); ++i) {
          const Variable* variable = flat.leaves[i].variable();
          if (in_axes[i])
            flat.leaves[i] =
                variable ? tree::Leaf(make_substitute(variable->trainable(), *next++)) : *next++;
        }
        result = function(flat);
        return values_of(result.flat);
      },
      Runs::Mapped);
  check_effects(captured, randomness);

  const auto run = [&](std::span<const Tensor> given) {
    const bool tries_lanes =
        device_for(given).is_cuda() && std::ranges::count(out_axes, std::optional<int64_t>()) == 0;
    const auto write_key = [&](MemoKey& key) {
      key.add_name("vmap");
      add_function(key, captured);
      for (const Tensor& input : given) add_tensor(key, input);
      key.add(size);
      key.add(int64_t{tries_lanes});
      key.add(static_cast<int64_t>(randomness));
      for (const std::optional<int64_t> axis : out_axes) key.add(axis.value_or(INT64_MIN));
    };
    if (Capture* capture = current_capture()) capture->nodes_of(given);
    return memoized(write_key, [&] {
      const Batch inputs = examples_of(captured.feeds, given, mapped.size(), size, randomness);
      const std::optional<Tensors> of_lanes =
          tries_lanes ? map_in_lanes(captured.graph, inputs, size) : std::nullopt;
      const Batch outputs = of_lanes ? Batch{*of_lanes, Mask(of_lanes->size(), true)}
                                     : evaluate_batched(captured.graph, inputs, size);
      Tensors placed;
      for (size_t i = 0; i < outputs.values.size(); ++i)
        placed.push_back(with_axis_at(outputs, result, i, out_axes[i], size));
      return placed;
    });
  };
  return with_leaves(result.flat, with_inputs(captured, mapped, run));
}

LeafAxes axes_of_leaves(const VmapOptions& options, std::initializer_list<size_t> counts,
                        Location where) {
  const OpScope op("vmap", where);
  if (!options.in_axes.empty() && options.in_axes.size() != counts.size()) {
    fail<ShapeError>("in_axes needs an entry for each of {} arguments, but got {}", counts.size(),
                     options.in_axes.size());
  }
  LeafAxes axes;
  for (size_t argument = 0; const size_t count : counts)
    axes.insert(axes.end(), count, options.in_axes.empty() ? 0 : options.in_axes[argument++]);
  return axes;
}

}  // namespace gradfuse::detail
