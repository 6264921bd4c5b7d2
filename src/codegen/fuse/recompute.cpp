#include <algorithm>

#include "codegen/fuse/fusion.h"

// Trades a little arithmetic for memory traffic. If `x` is in memory anyway and two kernels read
// `relu(x)`, each of them computes it from `x`, and it is never stored.

namespace gradfuse::detail::codegen {
namespace {

class Recomputer {
 public:
  Recomputer(const Program& program, Schedule& schedule, const TargetPolicy::Fusion& limits)
      : limits_(limits),
        program_(program),
        schedule_(schedule),
        readers_(program.ops.size()),
        is_output_(program.ops.size()) {
    for (const OpId id : program.roots()) is_output_[id] = true;
    for (size_t kernel = 0; kernel < schedule.kernels.size(); ++kernel) note_reads(kernel);
  }

  void run() {
    for (auto id = static_cast<OpId>(program_.ops.size()); id-- > 0;) {
      const Op& op = program_.ops[id];
      if (schedule_.stored[id] && !is_output_[id] && !op.is_invariant &&
          hint(op.rows()) >=
              limits_.least_recomputed_bytes / static_cast<int64_t>(itemsize(op.dtype))) {
        try_in_readers(id);
      }
    }
  }

 private:
  void note_reads(size_t position) {
    const Kernel& kernel = schedule_.kernels[position];
    for (const OpId id : kernel.ops) {
      program_.ops[id].for_each_source([&](OpId source) {
        std::vector<size_t>& readers = readers_[source];
        if (!kernel.has(source) && std::ranges::count(readers, position) == 0)
          readers.push_back(position);
      });
    }
  }

  /// The maps that compute `id` from values that are in memory anyway. Returns nothing if they cost
  /// too much, or would load more bytes than the stored value would take.
  std::optional<std::vector<OpId>> recipe(OpId id) const {
    std::vector<OpId> ops = {id};
    std::vector<OpId> large;
    int cost = 0;
    for (size_t i = 0; i < ops.size(); ++i) {
      const Op& op = program_.ops[ops[i]];
      cost += info(op.prim).cost;
      if (op.kind != OpKind::Map || op.only_copies() || cost > limits_.most_recomputed_cost)
        return std::nullopt;
      for (const Read& read : op.reads) {
        const Op& source = program_.ops[read.source];
        if (source.is_overwritten) return std::nullopt;
        const bool in_memory = !source.needs_kernel() || schedule_.stored[read.source];
        const bool small =
            source.is_free() || !same(product(without_repeats(read.view).sizes), op.rows());
        std::vector<OpId>& list = in_memory ? large : ops;
        if (!(in_memory && small) && std::ranges::count(list, read.source) == 0)
          list.push_back(read.source);
      }
    }
    // Reading more than the value itself would save nothing.
    size_t bytes = 0;
    for (const OpId source : large) bytes += itemsize(program_.ops[source].dtype);
    return bytes <= itemsize(program_.ops[id].dtype) ? std::optional(ops) : std::nullopt;
  }

  void try_in_readers(OpId id) {
    const std::optional<std::vector<OpId>> ops = recipe(id);
    if (!ops) return;
    std::vector<Kernel> grown;
    for (const size_t reader : readers_[id]) {
      const Kernel& before = schedule_.kernels[reader];
      std::vector<OpId> all = before.ops;
      std::ranges::copy_if(*ops, std::back_inserter(all), [&](OpId op) { return !before.has(op); });
      std::ranges::sort(all);
      std::optional<Kernel> kernel = fit_kernel(program_, std::move(all));
      if (!kernel || !same(product(kernel->columns), product(before.columns))) return;
      grown.push_back(std::move(*kernel));
    }
    schedule_.stored[id] = false;
    for (size_t i = 0; i < grown.size(); ++i) {
      schedule_.kernels[readers_[id][i]] = std::move(grown[i]);
      note_reads(readers_[id][i]);
    }
  }

  const TargetPolicy::Fusion& limits_;
  const Program& program_;
  Schedule& schedule_;
  /// For each op, the kernels that read it from memory.
  std::vector<std::vector<size_t>> readers_;
  std::vector<bool> is_output_;
};

}  // namespace

void recompute_cheap_values(const Program& program, Schedule& schedule,
                            const TargetPolicy& policy) {
  Recomputer(program, schedule, policy.fusion).run();
  std::erase_if(schedule.kernels, [&](const Kernel& kernel) {
    return std::ranges::none_of(kernel.ops, [&](OpId id) { return schedule.stored[id]; });
  });
}

}  // namespace gradfuse::detail::codegen
