#pragma once

#include <string>
#include <vector>

#include "codegen/fuse/fusion.h"
#include "codegen/target.h"
#include "core/sizes/size_table.h"

namespace gradfuse::detail::gpu {

using namespace codegen;

inline constexpr int warp_threads = 32, block_threads = 256;

/// A call's record, in the GPU's memory, of what has gone wrong. Once a check has failed, the
/// kernels of later launches do nothing.
struct Report {
  /// The serial number of the launch in which a check failed, or 0.
  int64_t launch;
  int64_t check, value, bound;
  /// The most iterations that a lane had to remember and had no room for, or 0.
  int64_t needed;
};

struct LaunchArgument {
  enum class Kind : uint8_t {
    Memory,   // The result of op `id`. In a plan, `id` is a place.
    Size,     // Slot `id` of the plan's sizes.
    Scratch,  // Memory that lasts for all the launches of one kernel.
    Report,
    Serial,  // The launch's serial number, or 0 if the call has no report yet.
    Round,   // How often a repeated launch has run so far. For lanes, their capacity.
  } kind;
  uint32_t id = 0;

  bool operator==(const LaunchArgument&) const = default;
};

struct Launch {
  std::string ptx;
  SizeTable::Slot blocks;
  int threads;
  std::vector<LaunchArgument> arguments;
  /// The threads loop over their work, so fewer blocks than `blocks` are also right.
  int64_t most_blocks = int64_t{1} << 20;
  /// If set, it is repeated until 2 to the power of the round is at least this.
  std::optional<SizeTable::Slot> doubles_up_to = {};
};

struct KernelCheck {
  CheckRole role;
  Origin origin;
};

/// The launches that do one kernel of a schedule. Threads of different blocks never wait for each
/// other, so work that would need that takes several.
struct KernelCode {
  std::vector<Launch> launches = {};
  Dim scratch_bytes = 0;
  std::vector<KernelCheck> checks = {};
  /// For lanes, whose scratch memory is their threads' own. Its only symbol is `capacity`.
  Dim scratch_bytes_of_block = 0;
  /// For lanes whose loops have a length that only the run tells: the symbol for
  /// how many iterations each lane has room for.
  std::optional<Dim> capacity = {};
};

/// What generating a kernel needs to know, and where its launches go.
struct KernelSource {
  const Program& program;
  const std::vector<bool>& stored;
  Kernel kernel;
  SizeTable& sizes;
  KernelCode& code;
};

/// What formulas and conversions may assume of a GPU.
const Target& gpu_target();

// One for each kind of kernel.
void emit_row_kernel(KernelSource source);
void emit_contraction(const KernelSource& source);
void emit_sort(const KernelSource& source);
void emit_lanes(const KernelSource& source, const PerExample& function);

}  // namespace gradfuse::detail::gpu
