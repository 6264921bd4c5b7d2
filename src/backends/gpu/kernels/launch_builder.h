#pragma once

#include "backends/gpu/kernels/kernel_code.h"
#include "codegen/loop/conversions.h"
#include "codegen/loop/loop_values.h"

namespace gradfuse::detail::gpu {

/// Builds the code of one launch, which each thread runs.
class LaunchBuilder : public loop::Builder {
 public:
  using Value = loop::Value;
  using Values = loop::Values;

  explicit LaunchBuilder(const KernelSource& source, int threads = block_threads);

  const KernelSource& source() const { return source_; }
  Value size(const Dim& size);
  Values sizes(const Shape& shape);
  /// The same as `size`, but never a constant, so that kernels that differ only in it share code.
  Value size_argument(const Dim& size);
  Value memory(OpId op) { return parameter({LaunchArgument::Kind::Memory, op}); }
  Value scratch() { return parameter({LaunchArgument::Kind::Scratch}); }
  Value round() { return parameter({LaunchArgument::Kind::Round}); }
  /// The address of a field of the `Report`, by its offset.
  Value report(size_t field);
  Value shared_memory(int64_t bytes);

  Value place(loop::ThreadPlace which);
  void barrier() { emit(loop::Opcode::Barrier, {}, {}); }
  void exit_if(Value condition) { emit(loop::Opcode::ExitIf, {}, {condition}); }
  Value exchange(Value value, Value lane);
  void only_if(Value condition, FunctionRef<void()> body);

  /// Deals out the positions of `shape` to groups of `group` neighbouring threads, and sets the
  /// number of blocks. `body` gets a position, and which member of its group the thread is.
  void for_each(const Shape& shape, int group, FunctionRef<void(const Values&, Value)> body);
  /// The index along each axis of the row-major position `flat`.
  Values coordinates(Value flat, const Shape& shape);

  /// The offset of `view`'s element at `index`, in elements. Further entries of `index` are
  /// ignored.
  Value position(const View& view, const Values& index);
  /// The address of that element in the memory of `op`.
  Value address(OpId op, const View& view, const Values& index);
  /// `changes` must be set for memory that the launch also writes.
  Value load_element(Value pointer, DType dtype, bool changes = false);
  void store_element(Value pointer, DType dtype, Value value);

  /// Reports `value` unless it is in [0, `bound`), and returns whether it is not.
  Value check(Value value, Value bound, const KernelCheck& check);

  /// Appends the launch to the source's code.
  Launch& finish_launch();

 private:
  Value parameter(const LaunchArgument& argument);

  const KernelSource& source_;
  int threads_;
  Dim blocks_ = 1;
  int64_t shared_count_ = 0;
  std::vector<LaunchArgument> arguments_;
  std::vector<loop::Scalar> parameters_;
};

}  // namespace gradfuse::detail::gpu
