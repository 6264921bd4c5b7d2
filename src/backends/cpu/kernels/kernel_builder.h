#pragma once

#include <unordered_map>

#include "backends/cpu/kernels/kernel_code.h"
#include "codegen/loop/loop_values.h"

namespace gradfuse::detail::cpu {

/// The current position of a loop nest: `lanes` consecutive steps along its vector axis.
struct Position {
  /// The index along each axis. Along the vector axis, it is that of the first lane.
  loop::Values index = {};
  size_t vector_axis = 0;
  int lanes = 1;
  /// How many lanes are inside the axis, at least one. Empty if all always are.
  loop::Value active = {};
};

/// The range of a vectorised loop. `begin` is a multiple of `lanes`, and `end` of `unit`. So if
/// `unit` is a multiple of `lanes`, the loop has no partial vector at its end.
struct VectorRange {
  loop::Value begin, end;
  Dim unit;
  int lanes;
  /// The ops that the loop computes, if it is innermost. If they are cheap, the last, partial
  /// vector gets its own copy of the body, so that the whole vectors need no masks.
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
  /// Calls other code as a routine, with its pointers and sizes among those of this kernel. It
  /// shares the scratch memory, and gets `begin` as its `first_task`.
  void call_part(KernelCode part, loop::Value begin);
  loop::Value first_task();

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
  /// How many lanes of the vector at `index` lie before `end`, which is a multiple of `unit`.
  /// Returns an empty value if all of them always do.
  loop::Value active_lanes(loop::Value index, loop::Value end, const Dim& unit, int lanes);
  static loop::Value lane_mask(const Position& at);

  /// An elementwise op on values in registers, rounded to its dtype.
  loop::Value map(const Op& op, const loop::Values& operands) const;
  /// The same for any primitive, whose last operand has the dtype `given`.
  loop::Value map(Prim prim, DType given, DType dtype, const loop::Values& operands) const;
  /// A term of a sum in the type of its total.
  loop::Value as_term(const Op& reduction, loop::Value term, loop::Scalar total) const;

  /// The value of a free op that is the same at every position: any but an `Index`.
  loop::Value free_value(const Op& op);
  /// The value of one of `op`'s reads.
  loop::Value operand(const Op& op, const Read& read, const Position& at);
  /// Prefetches `bytes` ahead of a contiguous read, if its source is larger than the second cache.
  void prefetch(const Op& op, const Read& read, const Position& at, int64_t bytes);
  /// Computes a map, a fetch, a join or an update.
  void emit_op(OpId id, const Position& at);
  /// Writes `value` into the target of an update or a scan.
  void emit_update(const Op& op, loop::Value value, const Position& at);
  /// Makes `value` what later ops of the kernel read, and stores it if others need it.
  void define(OpId id, loop::Value value, const Position& at);
  /// The value that was last defined for an op.
  loop::Value& current(OpId id) { return values_[id]; }

  /// Elements 0, 2, 4 and so on from `start`. `active` is as for `read`.
  loop::Value read_every_other(loop::Value start, loop::Type type, loop::Value active);

  /// The cost of one step of `op`, in simple instructions.
  static int cost(const Op& op);

  KernelCode finish_kernel(const Dim& work);

 private:
  loop::Value size_argument(const Dim& size);
  loop::Value pointer(PointerArgument argument);
  View over_axes(const Op& op, const View& view) const;
  loop::Value lane_offsets(const Dim& stride, const Position& at);
  /// `shift` is a further offset in elements, such as a gather's. It may be a vector, or empty.
  loop::Value lane_addresses(OpId op, const View& view, const Position& at, loop::Value shift);
  loop::Value load_elements(OpId op, const View& view, const Position& at, loop::Value shift = {},
                            bool changes = false);
  void store_elements(OpId op, const View& view, const Position& at, loop::Value value,
                      loop::Value shift = {});

  /// The element of `view` that the first lane is at.
  loop::Value first_position(const View& view, const Position& at);
  /// In join.cpp.
  loop::Value join(const Op& op, const Position& at);
  /// If the update has a `store_partner`, this handles it: the second of the two stores for both.
  bool emit_interleaved(OpId id, loop::Value value, const Position& at);
  void emit_check(OpId id, loop::Value index, const Position& at);

  const KernelSource& source_;
  KernelCode code_;
  std::unordered_map<OpId, loop::Value> values_;
};

}  // namespace gradfuse::detail::cpu
