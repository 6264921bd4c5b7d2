#pragma once

#include <functional>

#include "backends/gpu/kernels/launch_builder.h"

namespace gradfuse::detail::gpu {

/// Emits the code that gives a tensor's element at an index.
using ElementAt = std::function<loop::Value(const loop::Values&)>;

/// What gives the elements of one slice along the first axis.
ElementAt in_slice(ElementAt whole, loop::Value step);

/// A tensor of one lane. It has its elements in registers, or a way to get each one, or both.
struct LaneTensor {
  TensorType type;
  loop::Values registers = {};
  ElementAt element = {};
};

/// Memory for a tensor of one lane.
struct LaneMemory {
  TensorType type;
  /// Emits the code for the address of an element.
  ElementAt address;
};

/// What the code of one lane is built with: its sizes, its memory, and loops over its tensors.
class Lane {
 public:
  explicit Lane(LaunchBuilder& builder) : builder_(builder) {}

  LaunchBuilder& builder() const { return builder_; }
  /// Its only symbols are the lengths of the `Sized` bodies that are being built.
  loop::Value size(const Dim& size) const;
  loop::Value flat_position(const Shape& shape, const loop::Values& index) const;
  loop::Values coordinates(loop::Value flat, const Shape& shape) const;

  /// Runs `body` with `symbol` standing for `length`. If the lane's memory has no room for that
  /// many iterations, it reports how many it needs, and ends.
  void with_length(const Dim& symbol, loop::Value length, FunctionRef<void()> body);
  /// Ends the lane if `value` is outside [0, `bound`). Returns a value that is safe as an index.
  loop::Value checked(loop::Value value, const Dim& bound, const KernelCheck& check);

  /// Scratch memory, in which the elements of neighbouring threads are neighbours.
  LaneMemory reserve(const TensorType& type);
  /// The same for a stack of `length` tensors of each type. All that belongs to one step is
  /// together, so that one register addresses it.
  std::vector<LaneMemory> reserve_stacks(const Dim& length, std::span<const TensorType> types);
  const Dim& reserved_bytes() const { return reserved_bytes_; }
  void store(const LaneTensor& value, const LaneMemory& memory);
  LaneTensor in(const LaneMemory& memory, bool changes = true);

  /// Calls `body` with each index. That is unrolled if the tensor fits in registers.
  void for_each(const TensorType& type, FunctionRef<void(const loop::Values&)> body);
  /// Evaluates each element once: into registers if it fits, or else into memory.
  LaneTensor settled(const LaneTensor& value);
  /// A way to get its elements at indices that only the run tells.
  ElementAt addressable(const LaneTensor& value);

 private:
  LaunchBuilder& builder_;
  Shape symbols_;
  loop::Values lengths_;
  Substitution at_capacity_;
  Dim reserved_bytes_ = 0;
};

/// The results of a node that is no input and no call.
std::vector<LaneTensor> compute_in_lane(Lane& lane, const Graph& graph, NodeId id,
                                        std::span<const LaneTensor> in, bool is_used_again);

/// The same, for a node whose operands and results are all in registers.
std::vector<LaneTensor> compute_in_registers(Lane& lane, const Graph& graph, NodeId id,
                                             std::span<const LaneTensor> in);

}  // namespace gradfuse::detail::gpu
