#pragma once

#include <map>

#include "backends/gpu/kernels/launch_builder.h"

namespace gradfuse::detail::gpu {

/// The ops of a kernel at one position of its rows, or of its rows and columns.
///
/// A value that an earlier pass over the columns has computed is computed again. That costs a GPU
/// less than keeping it in memory would.
class OpValues {
 public:
  OpValues(LaunchBuilder& builder, loop::Values index)
      : builder_(&builder), index_(std::move(index)) {}

  /// The same row at one of its columns. It knows the values that this does.
  OpValues at(const loop::Values& column) const;

  /// The value of one of `op`'s reads.
  loop::Value operand(const Op& own, const Read& read);
  /// Does a map, a fetch or an update, with its check and its store. If `writes` is given, only a
  /// thread for which that holds writes memory.
  void run(OpId id, loop::Value writes = {});
  /// Makes `value` what later ops read, and stores it if other kernels need it.
  void define(OpId id, loop::Value value, loop::Value writes = {});
  /// Writes `value` into the target of an update or a scan.
  void update(const Op& own, loop::Value value);

 private:
  const Op& op(OpId id) const { return builder_->source().program.ops[id]; }
  View over_axes(const Op& own, const View& view) const;
  loop::Value value(OpId id);
  loop::Value compute(const Op& own);
  void write_if(loop::Value writes, FunctionRef<void()> write) const;

  LaunchBuilder* builder_;
  loop::Values index_;
  std::map<OpId, loop::Value> known_;
};

}  // namespace gradfuse::detail::gpu
