#include <algorithm>
#include <set>

#include "codegen/fuse/fusion.h"

// Runs kernels that shrink their data as early as possible. In a backward pass, for example, a
// weight's gradient is computed as soon as the layer's large gradient exists, which frees that.

namespace gradfuse::detail::codegen {
namespace {

/// Whether a kernel stores less than half of what it reads from other kernels, and cannot raise.
/// One that can raise stays where it is, so that errors keep their order.
bool condenses(const Program& program, const Schedule& schedule, const Kernel& kernel) {
  const auto bytes = [&](OpId id) {
    const Op& op = program.ops[program.owner(id)];
    return static_cast<double>(hint(op.rows())) * static_cast<double>(itemsize(op.dtype));
  };
  std::set<OpId> sources;
  double balance = 0;
  for (const OpId id : kernel.ops) {
    const Op& op = program.ops[id];
    if (op.stands_alone() || op.prim == Prim::CheckIndex) return false;
    if (schedule.stored[id]) balance -= 2 * bytes(id);
    for (const Read& read : op.reads) {
      if (!kernel.has(read.source) && program.ops[read.source].needs_kernel() &&
          sources.insert(read.source).second)
        balance += bytes(read.source);
    }
  }
  return balance > 0;
}

}  // namespace

void run_condensing_kernels_early(const Program& program, Schedule& schedule) {
  // Kernels are sorted by a pair: the position of the kernel to run after, and then their own
  // position. One that does not move has its own position for both.
  std::vector<std::pair<size_t, size_t>> places;
  std::vector<size_t> made_after(program.ops.size(), SIZE_MAX);
  for (const Kernel& kernel : schedule.kernels) {
    size_t after = places.size();
    if (condenses(program, schedule, kernel)) {
      after = 0;
      for (const OpId id : kernel.ops) {
        program.ops[id].for_each_prerequisite([&](OpId source) {
          if (!kernel.has(source) && made_after[source] != SIZE_MAX)
            after = std::max(after, made_after[source]);
        });
      }
    }
    for (const OpId id : kernel.ops) made_after[id] = after;
    places.emplace_back(after, places.size());
  }
  std::ranges::sort(places);
  std::vector<Kernel> kernels;
  for (const auto& [after, position] : places)
    kernels.push_back(std::move(schedule.kernels[position]));
  schedule.kernels = std::move(kernels);
}

}  // namespace gradfuse::detail::codegen
