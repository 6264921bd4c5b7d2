#pragma once

#include <set>
#include <unordered_map>

#include "runtime/dispatch/recorder.h"

namespace gradfuse::detail {

/// Records which tensors and variables each result is computed from, in code that no tape sees,
/// such as an opaque function. A tape can then raise instead of silently losing a gradient.
class DependencyTracker final : public Recorder {
 public:
  using Ids = std::set<uint64_t>;

  /// The ids of the tensors and variables from outside the tracked code that `tensor` is computed
  /// from. A tensor from outside is its own origin, and one that is not floating-point has none.
  Ids origins(const Tensor& tensor) const;
  bool saw_made(const Tensor& tensor) const { return made_.contains(id_of(tensor)); }
  const std::unordered_map<uint64_t, Variable>& variables_read() const { return variables_; }

  void record(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
              std::span<const Tensor> results) override;
  void record_read(const Variable& variable, const Tensor& value) override;
  bool follows(const Tensor&) const override { return false; }
  void record_hidden_use(uint64_t, std::string_view) override {}
  RegionPointer prepare_call(const RegionPointer& region, const std::vector<bool>&) const override {
    return region;
  }
  void on_fallback() override {}

 private:
  std::unordered_map<uint64_t, std::shared_ptr<const Ids>> made_;
  std::unordered_map<uint64_t, Variable> variables_;
};

/// Tells every tape of this thread that a gradient for `id` would flow through `by`.
void announce_hidden_use(uint64_t id, std::string_view by);

}  // namespace gradfuse::detail
