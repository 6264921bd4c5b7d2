#pragma once

#include <unordered_map>

#include "backends/cpu/kernels/kernel_code.h"
#include "codegen/loop/loop_values.h"

namespace gradfuse::detail::cpu {

/// Where a loop nest is: a run of `lanes` steps along one axis.
struct Position {
  /// For each axis; along the vector axis, that of the first lane.
  loop::Values index = {};
  size_t vector_axis = 0;
  int lanes = 1;
  /// How many lanes are inside the axis, at least one. Empty if all always are.
  loop::Value active = {};
};

/// A loop over vectors. `begin` is a whole number of vectors, and `end` of `unit`s.
struct VectorRange {
  loop::Value begin, end;
  Dim unit;
  int lanes;
  /// What an innermost loop computes. If that is cheap, the tail gets a body of its own.
  std::span<const OpId> ops;
};

/// What every kind of kernel is built with: arguments, memory access, and ops one at a time.
class KernelBuilder : public loop::Builder {
 public:
  explicit KernelBuilder(const KernelSource& source);

  loop::Value size(const Dim& size);
  loop::Value memory(OpId op);
  /// The `CheckReport` of an op.
  loop::Value report(OpId op) { return pointer({PointerArgument::Kind::Report, op}); }
  loop::Value routine(loop::Function function);
  /// The start of `bytes` of scratch memory, aligned to a cache line.
  loop::Value reserve_scratch(const Dim& bytes);

  /// Runs `body` for each of this call's tasks, with its index along each of `counts`.
  void for_each_task(const Shape& counts, FunctionRef<void(const loop::Values&)> body);

  /// As `fold`, with a body that takes the counter, its active lanes and the values.
  loop::Values fold_vectors(
      VectorRange range, loop::Values values,
      FunctionRef<loop::Values(loop::Value, loop::Value, const loop::Values&)> body);

  /// The address of `view`'s element at `index`, which may cover only its first axes.
  loop::Value address(loop::Value base, DType dtype, const View& view, const loop::Values& index);
  /// The active lanes of a vector at `index`, where `end` is a whole number of `unit`s.
  loop::Value active_lanes(loop::Value index, loop::Value end, const Dim& unit, int lanes);
  static loop::Value lane_mask(const Position& at);

  /// An elementwise op on values in registers, rounded to its dtype.
  loop::Value map(const Op& op, const loop::Values& operands) const;
  /// Of a free op that is the same everywhere.
  loop::Value free_value(const Op& op);
  /// The value of one of `op`'s reads.
  loop::Value operand(const Op& op, const Read& read, const Position& at);
  /// Asks for the memory `bytes` past a read's, if that walks through more than the cache holds.
  void prefetch(const Op& op, const Read& read, const Position& at, int64_t bytes);
  /// Computes a map, a fetch, a join or an update.
  void emit_op(OpId id, const Position& at);
  /// Writes `value` into the target of an update or a scan.
  void emit_update(const Op& op, loop::Value value, const Position& at);
  /// Makes `value` what later ops of the kernel read, and stores it if others need it.
  void define(OpId id, loop::Value value, const Position& at);
  /// The value that was last defined for an op.
  loop::Value& current(OpId id) { return values_[id]; }

  /// The cost of one step of `op`, in simple instructions.
  static int cost(const Op& op);

  KernelCode finish_kernel(const Dim& work);

 private:
  loop::Value size_argument(const Dim& size);
  loop::Value pointer(PointerArgument argument);
  View over_axes(const Op& op, const View& view) const;
  loop::Value lane_offsets(const Dim& stride, const Position& at);
  /// `shift` moves each lane further, and may be empty.
  loop::Value lane_addresses(OpId op, const View& view, const Position& at, loop::Value shift);
  loop::Value load_elements(OpId op, const View& view, const Position& at, loop::Value shift = {},
                            bool changes = false);
  void store_elements(OpId op, const View& view, const Position& at, loop::Value value,
                      loop::Value shift = {});

  /// The element of `view` that the first lane is at.
  loop::Value first_position(const View& view, const Position& at);
  /// In join.cpp.
  loop::Value join(const Op& op, const Position& at);
  void emit_check(OpId id, loop::Value index, const Position& at);

  const KernelSource& source_;
  KernelCode code_;
  std::unordered_map<OpId, loop::Value> values_;
};

}  // namespace gradfuse::detail::cpu
