#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/transforms.h>

#include "autodiff/linearization.h"
#include "autodiff/rules/batching.h"
#include "core/gpu/placement.h"
#include "core/tree.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

/// Calls `sweep` on every unit vector of `type` at once, and stacks the results along a first axis.
/// `sweep` takes `count` seeds: the unit vector is number `place`, and the others are zero.
Tensors for_each_direction(const TensorType& type, size_t place, size_t count,
                           TensorFunction sweep) {
  const Captured captured =
      capture_function("a Jacobian", {&type, 1}, [&](std::span<const Tensor> direction) {
        Tensors seeds;
        seeds.resize(count);
        seeds[place] = direction[0];
        return sweep(seeds);
      });
  Shape shape = type.shape;
  shape.insert_at(0, type.numel());
  const DeviceScope device(type.device.is_cuda() ? type.device : thread_state.device);
  const Tensor basis = with_shape(eye(shape[0], {type.dtype}), shape);
  return with_inputs(captured, {&basis, 1}, [&](std::span<const Tensor> inputs) {
    Mask mapped(inputs.size());
    mapped[0] = true;
    return evaluate_batched(captured.graph, {{inputs.begin(), inputs.end()}, mapped}, shape[0])
        .with_mapped_axis(shape[0]);
  });
}

}  // namespace

Jacobian jacobian(Mode mode, const NamedTree& inputs, TreeFunction function, Location where) {
  const bool forward = mode == Mode::Forward;
  const char* name = forward ? "jacfwd" : "jacrev";
  const Linearization linear(name, inputs, function, where);
  const OpScope op(name, where);
  const std::vector<tree::Leaf>& sources = inputs.flat.leaves;
  const std::vector<tree::Leaf>& targets = linear.outputs().flat.leaves;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (is_floating_point(type_of_leaf(targets[i]).dtype)) continue;
    fail<AutodiffError>("{} must be floating-point, but got {}",
                        name_in("result", linear.outputs(), i), type_of_leaf(targets[i]));
  }

  for (size_t i = 0; i < sources.size(); ++i) {
    // Only a holomorphic function has a Jacobian with one complex number in each place.
    if (!is_complex(type_of_leaf(sources[i]).dtype)) continue;
    fail<AutodiffError>("{} must be real, but got {}. Pass its view_as_real",
                        name_in("input", inputs, i), type_of_leaf(sources[i]));
  }

  Jacobian found{linear.outputs().flat, std::vector(targets.size(), inputs.flat)};
  const std::vector<tree::Leaf>& starts = forward ? sources : targets;
  const auto sweep = [&](std::span<const Tensor> seeds) {
    return forward ? linear.push_forward(seeds) : linear.pull_back(seeds);
  };
  const auto write_key = [&](MemoKey& key) {
    key.add_name(name);
    linear.add_to_key(key);
  };
  // For each target in turn, a block for each source.
  const Tensors all = memoized(write_key, [&] {
    Tensors made;
    made.resize(targets.size() * sources.size());
    for (size_t start = 0; start < starts.size(); ++start) {
      const Tensors blocks =
          for_each_direction(type_of_leaf(starts[start]), start, starts.size(), sweep);
      for (size_t end = 0; end < blocks.size(); ++end) {
        const auto [target, source] = forward ? std::pair(end, start) : std::pair(start, end);
        Shape shape = type_of_leaf(targets[target]).shape;
        for (const Dim& size : type_of_leaf(sources[source]).shape) shape.push_back(size);
        const Tensor block =
            forward ? permute(blocks[end], moved_last(blocks[end].shape().size(), 0)) : blocks[end];
        made[target * sources.size() + source] = contiguous(with_shape(block, shape));
      }
    }
    return made;
  });
  for (size_t i = 0; i < all.size(); ++i)
    found.blocks[i / sources.size()].leaves[i % sources.size()] = all[i];
  return found;
}

}  // namespace gradfuse::detail
