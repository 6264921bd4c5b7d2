#include "codegen/plan/memory_plan.h"

#include <algorithm>
#include <cstdlib>

// Assigns memory by walking the kernels in order. A result takes a block when it is first written,
// and gives it back after its last use. In a chain a -> b -> c of stored values, c reuses a's
// block.

namespace gradfuse::detail::codegen {
namespace {

constexpr uint32_t nowhere = UINT32_MAX;

class Arena {
 public:
  /// The smallest free block that is large enough, or else the largest one, grown, or else a new
  /// one.
  uint32_t take(const Dim& bytes, Shape& blocks) {
    // Comparing symbolic sizes is slow, so the hints pick the candidates. The last freed wins a
    // tie.
    auto best = free_.rend();
    const auto misfit = [&](uint32_t block) {
      const int64_t spare = hint(blocks[block]) - hint(bytes);
      return std::pair(spare < 0, std::abs(spare));
    };
    for (auto block = free_.rbegin(); block != free_.rend(); ++block) {
      const Dim& room = blocks[*block];
      // Skip a block that is over four times too large, with some slack for small ones. A small
      // value could hold it for long, and force the next large value into a new block.
      if (hint(room) / 4 > hint(bytes) + 4096 ||
          (best != free_.rend() && misfit(*block) >= misfit(*best)))
        continue;
      if (is_never_negative(hint(room) < hint(bytes) ? bytes - room : room - bytes)) best = block;
      if (best == block && hint(room) == hint(bytes)) break;
    }
    if (best == free_.rend()) {
      blocks.push_back(bytes);
      return static_cast<uint32_t>(blocks.size() - 1);
    }
    const uint32_t block = *best;
    if (hint(blocks[block]) < hint(bytes)) blocks[block] = bytes;
    free_.erase(std::prev(best.base()));
    return block;
  }

  void give_back(uint32_t block) { free_.push_back(block); }

 private:
  std::vector<uint32_t> free_;
};

/// For each op's memory, whether an invariant kernel writes it and another kind of kernel uses it.
/// It then has to last from one run to the next.
std::vector<bool> find_lasting(const Program& program, const Schedule& schedule) {
  std::vector<bool> is_written(program.ops.size()), is_used(program.ops.size());
  for (const Kernel& kernel : schedule.kernels) {
    const bool is_invariant = kernel.is_invariant(program);
    for (const OpId id : kernel.ops) {
      if (is_invariant)
        is_written[program.owner(id)] = true;
      else
        program.ops[id].for_each_source(
            [&](OpId source) { is_used[program.owner(source)] = true; });
    }
  }
  for (size_t id = 0; id < is_used.size(); ++id) is_used[id] = is_used[id] && is_written[id];
  return is_used;
}

}  // namespace

MemoryPlan plan_memory(const Program& program, const Schedule& schedule, size_t inputs) {
  const auto owner = [&](OpId id) { return program.owner(id); };
  MemoryPlan plan{std::vector(program.ops.size(), nowhere)};
  uint32_t next = 0;
  for (; next < inputs; ++next) plan.places[next] = next;
  for (const ProgramOutput& output : program.outputs) {
    if (output.op) plan.places[owner(*output.op)] = next;
    ++next;
  }

  std::vector<size_t> last_use(program.ops.size());
  for (size_t step = 0; step < schedule.kernels.size(); ++step) {
    for (const OpId id : schedule.kernels[step].ops) {
      last_use[owner(id)] = step;
      for (const Read& read : program.ops[id].reads) last_use[owner(read.source)] = step;
    }
  }

  const std::vector<bool> lasts = find_lasting(program, schedule);
  Arena arena;
  std::vector<std::vector<uint32_t>> freed_after(schedule.kernels.size());
  for (size_t step = 0; step < schedule.kernels.size(); ++step) {
    const auto place = [&](OpId id) {
      const OpId own = owner(id);
      if (plan.places[own] == nowhere) {
        const Op& op = program.ops[own];
        const Dim bytes = op.rows() * itemsize(op.dtype);
        if (lasts[own]) {
          plan.places[own] = next + static_cast<uint32_t>(plan.blocks.size());
          plan.blocks.push_back(program.keeps_work ? 0 : bytes);
          if (program.keeps_work) plan.kept.push_back({plan.places[own], hint(bytes)});
        } else {
          const uint32_t block = arena.take(bytes, plan.blocks);
          plan.places[own] = next + block;
          freed_after[last_use[own]].push_back(block);
        }
      }
      plan.places[id] = plan.places[own];
    };
    for (const OpId id : schedule.kernels[step].ops) {
      if (owner(id) != id || schedule.stored[id]) place(id);
      for (const Read& read : program.ops[id].reads) {
        if (program.ops[read.source].kind == OpKind::Empty) place(read.source);
      }
    }
    for (const uint32_t block : freed_after[step]) arena.give_back(block);
  }
  return plan;
}

}  // namespace gradfuse::detail::codegen
