#include "runtime/value_reads.h"

#include <set>

#include "runtime/apply.h"
#include "runtime/recorder.h"

namespace gradfuse::detail {
namespace {

/// While it exists, a recorder from before becomes suspicious when a tensor that it follows is
/// read.
class ValueReads {
 public:
  explicit ValueReads(std::string_view name) : name_(name), outer_(std::exchange(innermost, this)) {
    on_value_read = [](const Tensor& tensor) { innermost->note(tensor); };
    for_each_recorder([&](const Recorder& recorder) {
      if (!recorder.suspicion) recorders_.insert(&recorder);
    });
  }
  ValueReads(const ValueReads&) = delete;
  ValueReads& operator=(const ValueReads&) = delete;
  ~ValueReads() {
    for_each_recorder([&](Recorder& recorder) {
      if (recorders_.contains(&recorder)) recorder.suspicion.reset();
    });
    innermost = outer_;
    if (!outer_) on_value_read = nullptr;
  }

 private:
  void note(const Tensor& tensor) const {
    for_each_recorder([&](Recorder& recorder) {
      if (!recorders_.contains(&recorder) || !recorder.follows(tensor)) return;
      recorder.suspicion = fmt::format(
          "{} reads the values of a differentiated tensor, so its derivative is unknown, but is "
          "needed. Give it one with custom_vjp, or detach what it reads",
          name_);
    });
  }

  static inline constinit thread_local const ValueReads* innermost = nullptr;

  std::string_view name_;
  const ValueReads* outer_;
  std::set<const Recorder*> recorders_;
};

}  // namespace

Tensors run_noting_value_reads(std::string_view name, FunctionRef<Tensors()> function) {
  const ValueReads reads(name);
  Tensors results = function();
  for (Tensor& result : results) {
    if (!result.defined() || !is_floating_point(result.dtype())) continue;
    std::vector<std::pair<Recorder*, std::string>> misled;
    for_each_recorder([&](Recorder& recorder) {
      if (recorder.suspicion && !recorder.follows(result))
        misled.emplace_back(&recorder, *recorder.suspicion);
    });
    // The function may have returned a tensor from outside, whose other uses are not in doubt.
    if (!misled.empty()) result = apply(Prim::Alias, {result});
    for (const auto& [recorder, problem] : misled) recorder->record_gap(result, problem);
  }
  return results;
}

}  // namespace gradfuse::detail
