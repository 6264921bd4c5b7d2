#pragma once

#include "backends/cpu/backend.h"
#include "backends/cpu/run/loaded_plan.h"
#include "codegen/plan/scale.h"
#include "core/support/hash.h"
#include "core/support/lru_cache.h"
#include "core/support/published.h"

namespace gradfuse::detail::cpu {

/// A graph, with a plan for each layout of its inputs and each scale of its sizes.
class NativeExecutable final : public Executable {
 public:
  NativeExecutable(const Graph& graph, const NativeOptions& options);

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override;
  bool takes_donations() const override { return !has_closed_call_; }
  void run_over(std::span<const Tensor> inputs, std::span<const int64_t> sizes, Tensors& outputs,
                Donations donations) const override;
  void run_timed(std::span<const Tensor> inputs, std::span<const int64_t> sizes, Tensors& outputs,
                 std::vector<KernelTime>& kernels) const override;
  CodeStats stats() const override;
  std::optional<Profile> profile(std::span<const Tensor> inputs,
                                 std::span<const int64_t> sizes) const override;

  /// The executable to run at these sizes. It is this one if they are near the graph's hints. If
  /// not, it is a copy with other hints, which this one makes on first use and owns.
  const NativeExecutable& for_sizes(std::span<const int64_t> sizes) const;
  /// The plan for contiguous inputs.
  const LoadedPlan& dense_plan(std::span<const Tensor> inputs,
                               std::span<const int64_t> sizes) const;
  const LoadedPlan* known_dense_plan() const { return dense_plan_.peek(); }

 private:
  /// Bounds the plans kept for strided inputs. The least recently used one is dropped first.
  static constexpr size_t most_layouts = 64;

  /// Gives `use` the plan for these inputs, and the values of its symbols.
  template <class Use>
  void with_plan(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                 const Use& use) const;
  PlanOptions options_for(std::span<const Tensor> inputs, std::span<const int64_t> sizes) const;
  std::shared_ptr<const LoadedPlan> make_plan(std::span<const Tensor> inputs,
                                              std::span<const int64_t> sizes) const;

  Graph graph_;
  PlanBytes counted_;
  NativeOptions options_;
  bool has_closed_call_;
  mutable Published<LoadedPlan> dense_plan_;
  std::optional<Scale> scale_;
  /// There are so few scales that none is ever dropped.
  mutable LruCache<int, const NativeExecutable> other_scales_{SIZE_MAX};
  mutable LruCache<Key, const LoadedPlan, KeyHash> strided_plans_{most_layouts};
};

}  // namespace gradfuse::detail::cpu
