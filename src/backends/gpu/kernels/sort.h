#pragma once

#include "backends/gpu/kernels/launch_builder.h"

namespace gradfuse::detail::gpu {

/// Sorts each row of a read stably, in a kernel's scratch memory.
class SortedRows {
 public:
  /// Appends the launches that do it. The read's last axis is sorted, and it must be in memory.
  SortedRows(const KernelSource& source, const Read& rows, bool is_descending);

  /// For a later launch: the address of the entry that has `rank` in the row at `index`. An entry
  /// is two `int64`s: the key, and the position that it came from.
  loop::Value entry(LaunchBuilder& builder, const loop::Values& index, loop::Value rank) const;

 private:
  void sort_runs(const Read& rows, bool is_descending) const;
  void merge_runs() const;
  loop::Value entry_in(LaunchBuilder& builder, loop::Value round, loop::Values index,
                       loop::Value rank) const;

  const KernelSource& source_;
  Shape shape_;
};

}  // namespace gradfuse::detail::gpu
