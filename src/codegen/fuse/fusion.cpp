#include "codegen/fuse/fusion.h"

#include <algorithm>
#include <iterator>

// Fusion groups ops into kernels, so that values pass between them in registers and not through
// memory. `sum(exp(x - y))` is three ops but one kernel, which stores only the sum. `fuse`, at the
// end of this file, lists the steps.

namespace gradfuse::detail::codegen {
namespace {

int64_t most_ops_beside(const Op& last, const TargetPolicy& policy) {
  return last.writes_part() ? policy.fusion.most_ops_with_parts : policy.fusion.most_ops;
}

/// From the last op to the first, each joins the earliest kernel that uses it, or starts one. Every
/// other user runs later, so this cannot make a cycle, and no work is done twice.
std::vector<Kernel> join_users(const Program& program, const TargetPolicy& policy) {
  constexpr int unused = -2;
  constexpr int only_output = -1;
  std::vector<int> earliest_user(program.ops.size(), unused);
  for (const OpId id : program.roots()) earliest_user[id] = only_output;

  std::vector<Kernel> kernels;  // The last to run comes first.
  for (auto id = static_cast<OpId>(program.ops.size()); id-- > 0;) {
    int home = earliest_user[id];
    if (home == unused || !program.ops[id].needs_kernel()) continue;
    std::optional<Kernel> kernel;
    const Kernel* user = home == only_output ? nullptr : &kernels[static_cast<size_t>(home)];
    if (user && !program.ops[id].target &&
        std::ssize(user->ops) < most_ops_beside(program.ops[user->ops.back()], policy)) {
      std::vector<OpId> ops = user->ops;
      ops.insert(ops.begin(), id);
      kernel = fit_kernel(program, std::move(ops));
    }
    if (!kernel) {
      home = static_cast<int>(kernels.size());
      kernels.emplace_back();
      kernel = fit_kernel(program, {id});
    }
    if (!kernel) fail("internal error: no kernel fits {}", describe(program, id));
    kernels[static_cast<size_t>(home)] = std::move(*kernel);
    program.ops[id].for_each_prerequisite(
        [&](OpId source) { earliest_user[source] = std::max(earliest_user[source], home); });
  }
  std::ranges::reverse(kernels);
  return kernels;
}

/// Merges kernels that go over the same rows and the same data, such as a loss and its gradient.
class Merger {
 public:
  Merger(const Program& program, const TargetPolicy& policy) : program_(program), policy_(policy) {}

  void add(Kernel later) {
    const size_t reach =
        std::min(kernels_.size(), static_cast<size_t>(policy_.fusion.merge_window));
    bool may_rise = true;
    for (size_t i = kernels_.size(); i-- > kernels_.size() - reach;) {
      const auto between = std::span(kernels_).subspan(i + 1);
      const auto needs_earlier = [&](const Kernel& other) { return uses(other, kernels_[i]); };
      if (may_rise || std::ranges::none_of(between, needs_earlier)) {
        if (std::optional<Kernel> both = merged(kernels_[i], later)) {
          kernels_[i] = std::move(*both);
          const auto place = kernels_.begin() + static_cast<ptrdiff_t>(i);
          if (!may_rise) std::rotate(place, place + 1, kernels_.end());
          return;
        }
      }
      may_rise = may_rise && !uses(later, kernels_[i]);
    }
    kernels_.push_back(std::move(later));
  }

  std::vector<Kernel> take() { return std::move(kernels_); }

 private:
  std::vector<OpId> sources(const Kernel& kernel) const {
    std::vector<OpId> found;
    for (const OpId id : kernel.ops) {
      program_.ops[id].for_each_prerequisite([&](OpId source) {
        if (!program_.ops[source].is_free()) found.push_back(source);
      });
    }
    return found;
  }

  bool uses(const Kernel& user, const Kernel& maker) const {
    return std::ranges::any_of(sources(user), [&](OpId source) { return maker.has(source); });
  }

  /// Whether two kernels that write parts are better as one: they share values, or store side by
  /// side. Otherwise they stay apart, since the equal parts of a long concatenation then share
  /// their code.
  bool parts_belong_together(const Kernel& earlier, const Kernel& later) const {
    const auto is_at_hand = [&](const Read& read) {
      const auto is_same = [&](const Read& other) {
        return other.source == read.source && same(other.view, read.view);
      };
      const auto loads_it = [&](OpId id) {
        return !program_.ops[id].target && std::ranges::any_of(program_.ops[id].reads, is_same);
      };
      const bool is_streamed =
          !program_.ops[read.source].is_free() && same(without_repeats(read.view), read.view);
      return earlier.has(read.source) ||
             (is_streamed && std::ranges::any_of(earlier.ops, loads_it));
    };
    const auto takes_from_earlier = [&](OpId id) {
      return std::ranges::any_of(program_.ops[id].reads, is_at_hand);
    };
    return std::ranges::any_of(later.ops, takes_from_earlier) ||
           program_.interleaves(earlier.ops.back(), later.ops.back());
  }

  std::optional<Kernel> merged(const Kernel& earlier, const Kernel& later) const {
    const auto steps = [](const Kernel& k) { return product(k.rows) * product(k.columns); };
    if (!same(steps(earlier), steps(later))) return std::nullopt;
    const std::vector<OpId> first = sources(earlier);
    const bool shares = same(product(earlier.rows), product(later.rows)) &&
                        std::ranges::find_first_of(first, sources(later)) != first.end();
    if (!shares && !uses(later, earlier) && !is(steps(later), 1)) return std::nullopt;
    if (program_.ops[earlier.ops.back()].target && program_.ops[later.ops.back()].target &&
        !parts_belong_together(earlier, later))
      return std::nullopt;
    std::vector<OpId> ops;
    std::ranges::merge(earlier.ops, later.ops, std::back_inserter(ops));
    return std::ssize(ops) > most_ops_beside(program_.ops[ops.back()], policy_)
               ? std::nullopt
               : fit_kernel(program_, std::move(ops));
  }

  const Program& program_;
  const TargetPolicy& policy_;
  std::vector<Kernel> kernels_;
};

}  // namespace

void find_stored_ops(const Program& program, Schedule& schedule) {
  schedule.stored.assign(program.ops.size(), false);
  for (const OpId id : program.roots()) schedule.stored[id] = true;
  for (const Kernel& kernel : schedule.kernels) {
    for (const OpId id : kernel.ops) {
      program.ops[id].for_each_source([&](OpId source) {
        if (!kernel.has(source) && program.ops[source].needs_kernel())
          schedule.stored[source] = true;
      });
    }
  }
}

Schedule fuse(const Program& program, const TargetPolicy& policy) {
  Merger merger(program, policy);
  for (Kernel& kernel : join_users(program, policy)) merger.add(std::move(kernel));
  Schedule schedule{merger.take()};
  find_stored_ops(program, schedule);
  recompute_cheap_values(program, schedule, policy);
  run_condensing_kernels_early(program, schedule);
  unroll_small_kernels(program, schedule, policy);
  return schedule;
}

}  // namespace gradfuse::detail::codegen
