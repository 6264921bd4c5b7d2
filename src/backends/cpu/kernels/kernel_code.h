#pragma once

#include <vector>

#include "backends/cpu/options.h"
#include "codegen/fuse/fusion.h"
#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"

namespace gradfuse::detail::cpu {

/// Does the tasks in [begin, end), with scratch memory that no other thread is using.
using KernelFunction = void(void* const* pointers, const int64_t* sizes, void* scratch,
                            int64_t begin, int64_t end);

/// What a kernel writes if an index fails its check.
struct CheckReport {
  int64_t index;
  int64_t failed;
};

struct PointerArgument {
  enum class Kind : uint8_t {
    Memory,   // The result of op `id`.
    Report,   // The `CheckReport` of op `id`, or of that check of a scalar program.
    Routine,  // The kernel's routine number `id`.
  } kind;
  uint32_t id;

  bool operator==(const PointerArgument&) const = default;
};

/// A kernel's code, and how to call it. The code reaches memory only through `pointers`, and has no
/// op ids in it, so kernels that do the same work on different data share their machine code.
struct KernelCode {
  loop::Function function = {};

  /// Functions that it calls, which many kernels share.
  std::vector<loop::Function> routines = {};
  std::vector<PointerArgument> pointers = {};
  Shape sizes = {};
  Dim tasks = 1;
  /// The tasks are this many equal runs, each of which may start only when the one before is done.
  Dim phases = 1;
  Dim scratch_bytes = 0;
  /// About how many vector instructions all tasks take.
  Dim work = 0;
};

/// What generating a kernel needs to know.
struct KernelSource {
  const Program& program;
  const std::vector<bool>& stored;
  Kernel kernel;
  const Target& target;
};

/// The work is split to suit the threads, but the results are the same for any number.
KernelCode emit_kernel(const KernelSource& source, const PlanOptions& options);

// One for each kind of kernel.
KernelCode emit_row_kernel(KernelSource source);
KernelCode emit_unrolled_kernel(const KernelSource& source);
KernelCode emit_contraction(const KernelSource& source, const PlanOptions& options);
KernelCode emit_transposition(const KernelSource& source);
KernelCode emit_sort(const KernelSource& source);
KernelCode emit_factorization(const KernelSource& source);
KernelCode emit_solve(const KernelSource& source);
KernelCode emit_scalars(const KernelSource& source);
KernelCode emit_attention(const KernelSource& source);
KernelCode emit_packing(const KernelSource& source);

}  // namespace gradfuse::detail::cpu
