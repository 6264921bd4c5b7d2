#pragma once

#include "core/support/published.h"
#include "ir/backend.h"

namespace gradfuse::detail::gpu {

/// A part of a graph that is not lowered with the rest. It runs in lanes, or else on the CPU.
class SetApart final : public Subgraph {
 public:
  SetApart(Graph graph, const Backend& host, std::optional<PerExample> lanes = {})
      : Subgraph(lanes ? "lanes" : "on the CPU", std::move(graph)),
        host_(host),
        lanes_(std::move(lanes)) {}

  bool is_never_inlined() const override { return true; }
  /// The code for the CPU, with which the `check` backend also compares the lanes.
  const Executable& executable(Device /*device*/) const override {
    return on_host_.get([&] { return host_.compile(graph()); });
  }
  /// Its graph is optimised.
  const std::optional<PerExample>& lanes() const { return lanes_; }

 private:
  const Backend& host_;
  std::optional<PerExample> lanes_;
  mutable Published<Executable> on_host_;
};

/// `optimize`, and then sets apart what runs in lanes and what has no kernel.
Graph optimize_for_gpu(const Graph& graph, const Backend& host);

}  // namespace gradfuse::detail::gpu
