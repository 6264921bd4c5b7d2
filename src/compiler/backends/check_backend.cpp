#include "compiler/backends/check_backend.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "backends/cpu/passes.h"
#include "backends/gpu/executable.h"
#include "backends/gpu/passes.h"
#include "backends/reference/reference.h"
#include "compiler/explain.h"
#include "core/gpu/placement.h"
#include "core/number.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

using Values = cpu::Inspection::Values;

double largest_finite(const Tensor& tensor) {
  double largest = 0;
  if (!is_floating_point(tensor.dtype())) return largest;
  for (const Number& number : numbers_of(tensor)) {
    if (std::isfinite(to_double(number))) largest = std::max(largest, std::abs(to_double(number)));
  }
  return largest;
}

/// Describes the first element that differs by more than rounding, if any. Sums may be reassociated
/// and may cancel, so the tolerance is relative to the largest value involved.
std::optional<std::string> difference(const Tensor& found, const Tensor& wanted,
                                      double largest_operand) {
  const DType dtype = wanted.dtype();
  const double precision = dtype == float64 ? 1e-10 : dtype == float32 ? 1e-4 : 2e-2;
  const double tolerance = precision * std::max(largest_operand, largest_finite(wanted));
  const std::vector<Number> ours = numbers_of(found), theirs = numbers_of(wanted);
  for (size_t i = 0; i < ours.size(); ++i) {
    const double a = to_double(ours[i]), b = to_double(theirs[i]);
    if (ours[i] == theirs[i] || (is_floating_point(dtype) && (std::abs(a - b) <= tolerance ||
                                                              (std::isnan(a) && std::isnan(b)))))
      continue;
    return fmt::format("{} for element {} of a {}, but reference gives {}", spell_number(ours[i]),
                       i, type_of(found), spell_number(theirs[i]));
  }
  return std::nullopt;
}

class Checker {
 public:
  Checker(const Graph& graph, std::span<const Tensor> inputs, std::span<const int64_t> sizes)
      : graph_(graph), sizes_(sizes), known_(graph.size()) {
    for (size_t i = 0; i < inputs.size(); ++i) known_[graph.inputs()[i]] = on_host(inputs[i]);
  }

  void check(const std::vector<NodeId>& nodes, const Values& values) {
    ++kernel_;
    // Such calls are not compared, since they run a user's function or have a backend of their own.
    const auto is_closed = [&](NodeId id) {
      const Subgraph* callee = graph_[id].callee();
      if (dynamic_cast<const gpu::SetApart*>(callee)) return false;
      return callee && (callee->is_closed() || callee->host_calls() != HostCalls::None);
    };
    if (std::ranges::none_of(nodes, is_closed)) compare(nodes, values);
    for (const auto& [id, value] : values) known_[id] = value;
  }

 private:
  /// The part of the graph that computes `values` from the nodes whose values are known already.
  /// Those known values are its inputs, and are appended to `operands`.
  Graph part_for(const Values& values, Tensors& operands) const {
    std::vector<bool> needed(graph_.size());
    for (const auto& [id, value] : values) needed[id] = true;
    for (NodeId id = graph_.size(); id-- > 0;) {
      if (!needed[id] || known_[id].defined()) continue;
      for (const NodeId operand : graph_[id].operands) needed[operand] = true;
    }
    Graph part;
    part.symbols = graph_.symbols;
    std::vector<NodeId> renamed(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!needed[id]) continue;
      renamed[id] = known_[id].defined() ? part.add_input(graph_[id].type())
                                         : part.add_copy(graph_[id], renamed);
      if (known_[id].defined()) operands.push_back(known_[id]);
    }
    for (const auto& [id, value] : values) part.outputs.push_back(renamed[id]);
    return part;
  }

  void compare(const std::vector<NodeId>& nodes, const Values& values) const {
    Tensors operands, wanted;
    const Graph part = part_for(values, operands);
    reference_backend().compile(part)->run(operands, sizes_, wanted);
    double largest = 0;
    for (const Tensor& operand : operands) largest = std::max(largest, largest_finite(operand));
    for (size_t i = 0; i < values.size(); ++i) {
      const std::optional<std::string> problem = difference(values[i].second, wanted[i], largest);
      if (!problem) continue;
      std::string names;
      for (const std::string& name : operations_of(graph_, nodes))
        names += (names.empty() ? "" : ", ") + name;
      const AnonymousScope anonymous;
      const OpScope op("check", graph_[values[i].first].origin.where);
      fail("kernel {} ({}) gives {}", kernel_, names, *problem);
    }
  }

  const Graph& graph_;
  std::span<const int64_t> sizes_;
  std::vector<Tensor> known_;
  int kernel_ = 0;
};

class CheckedExecutable final : public Executable {
 public:
  explicit CheckedExecutable(const Graph& graph) : graph_(cpu::optimize_for_cpu(graph)) {}

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const Tensors results = run_checked({graph_, inputs, sizes, {}}, graph_, inputs, sizes);
    outputs.append(results.begin(), results.end());
  }
  CodeStats stats() const override { return {}; }

 private:
  Graph graph_;
};

class CheckedOnGpu final : public Executable {
 public:
  explicit CheckedOnGpu(const Graph& graph) : own_(graph, native_backend()) {}

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    Checker checker(own_.graph(), inputs, sizes);
    const Tensors results =
        own_.inspect(inputs, sizes, [&](const std::vector<NodeId>& nodes, const Values& values) {
          checker.check(nodes, values);
        });
    outputs.append(results.begin(), results.end());
  }
  CodeStats stats() const override { return {}; }

 private:
  gpu::GpuExecutable own_;
};

struct GpuCheckBackend final : Backend {
  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<CheckedOnGpu>(graph);
  }
};

struct CheckBackend final : Backend {
  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<CheckedExecutable>(graph);
  }
  const Backend* for_gpus() const override {
    static constexpr GpuCheckBackend backend;
    return &backend;
  }
};

}  // namespace

Tensors run_checked(const cpu::Inspection& plan, const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const int64_t> sizes) {
  Checker checker(graph, inputs, sizes);
  return plan.run([&](const std::vector<NodeId>& nodes, const Values& values) {
    checker.check(nodes, values);
  });
}

const Backend& check_backend() {
  static constexpr CheckBackend backend;
  return backend;
}

}  // namespace gradfuse::detail
