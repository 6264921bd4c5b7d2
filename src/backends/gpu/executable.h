#pragma once

#include "backends/gpu/run.h"
#include "core/support/hash.h"
#include "core/support/lru_cache.h"

namespace gradfuse::detail::gpu {

/// A graph for GPUs, with a plan for each layout of its inputs. It runs on `device_for` its inputs,
/// and copies those there that are elsewhere.
class GpuExecutable final : public Executable {
 public:
  using List = std::span<const Tensor>;
  using Sizes = std::span<const int64_t>;
  using NodeValues = std::vector<std::pair<NodeId, Tensor>>;

  /// `host` runs what has no kernel here. It must outlive this.
  GpuExecutable(const Graph& graph, const Backend& host);

  void run(List inputs, Sizes sizes, Tensors& outputs) const override;
  bool takes_donations() const override { return !find_closed_callee(graph_); }
  void run_over(List inputs, Sizes sizes, Tensors& outputs, Donations donations) const override;
  void run_timed(List inputs, Sizes sizes, Tensors& outputs,
                 std::vector<KernelTime>& kernels) const override;
  CodeStats stats() const override;
  std::optional<Profile> profile(List inputs, Sizes sizes) const override;

  const Graph& graph() const { return graph_; }
  /// Runs it, and shows the nodes that each kernel computes and the values that it leaves in
  /// memory.
  Tensors inspect(List inputs, Sizes sizes,
                  FunctionRef<void(const std::vector<NodeId>&, const NodeValues&)> visit) const;

 private:
  static constexpr size_t most_layouts = 64;

  void run_observed(List inputs, Sizes sizes, Tensors& outputs, Donations donations,
                    const Run::Observer* observer) const;
  std::vector<KernelRecord> measure(List inputs, Sizes sizes, Tensors& outputs) const;

  Graph graph_;
  PlanBytes counted_;
  mutable LruCache<Key, const Plan, KeyHash> plans_{most_layouts};
};

/// Compiles for GPUs what `host` would for the CPU.
class GpuBackend final : public Backend {
 public:
  constexpr explicit GpuBackend(const Backend& (*host)()) : host_(host) {}

  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<const GpuExecutable>(graph, host_());
  }

 private:
  const Backend& (*host_)();
};

}  // namespace gradfuse::detail::gpu
