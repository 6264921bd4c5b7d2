#include "runtime/opaque/value_reads.h"

#include <set>

#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/recorder.h"

namespace gradfuse::detail {
namespace {

/// While it exists, a recorder from before becomes suspicious when a tensor that it follows is
/// read.
class ValueReads final : public ValueListener {
 public:
  explicit ValueReads(std::string_view name) : name_(name) {
    for_each_recorder([&](const Recorder& recorder) {
      if (!recorder.value_read_problem) recorders_.insert(&recorder);
    });
  }
  ValueReads(const ValueReads&) = delete;
  ValueReads& operator=(const ValueReads&) = delete;
  ~ValueReads() {
    for_each_recorder([&](Recorder& recorder) {
      if (recorders_.contains(&recorder)) recorder.value_read_problem.reset();
    });
  }

 private:
  void on_read(const Tensor& tensor) const override {
    for_each_recorder([&](Recorder& recorder) {
      if (!recorders_.contains(&recorder) || !recorder.follows(tensor)) return;
      recorder.value_read_problem = fmt::format(
          "{} reads the values of a differentiated tensor, so its derivative is unknown, but is "
          "needed. Give it one with custom_vjp, or detach what it reads",
          name_);
    });
  }

  std::string_view name_;
  ScopedState<&ThreadState::value_listener> scope_{this};
  std::set<const Recorder*> recorders_;
};

}  // namespace

Tensors run_noting_value_reads(std::string_view name, FunctionRef<Tensors()> function) {
  const ValueReads reads(name);
  Tensors results = function();
  for (Tensor& result : results) {
    if (!result.defined() || !is_inexact(result.dtype())) continue;
    std::vector<std::pair<Recorder*, std::string>> misled;
    for_each_recorder([&](Recorder& recorder) {
      if (recorder.value_read_problem && !recorder.follows(result))
        misled.emplace_back(&recorder, *recorder.value_read_problem);
    });
    // The function may have returned a tensor from outside, whose other uses are not in doubt.
    if (!misled.empty()) result = apply(Prim::Alias, {result});
    for (const auto& [recorder, problem] : misled) recorder->record_gap(result, problem);
  }
  return results;
}

}  // namespace gradfuse::detail
