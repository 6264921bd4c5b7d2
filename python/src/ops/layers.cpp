#include <deque>

#include "ops/binder.h"
#include "platform/per_thread.h"

namespace gradfuse::python {
namespace {

RunningStatistic to_statistic(Optional x) {
  const auto* variable = x ? std::get_if<const Variable*>(&x->value) : nullptr;
  return variable ? RunningStatistic(**variable) : RunningStatistic(or_undefined(x));
}

void bind_batch_norm(const Binder& def) {
  def.function(
      "batch_norm",
      [](In x, Optional mean, Optional variance, Optional weight, Optional bias,
         std::optional<bool> training, double momentum, RealIn eps) {
        return batch_norm(x, to_statistic(mean), to_statistic(variance),
                          {or_undefined(weight), or_undefined(bias), training, momentum, eps});
      },
      "input"_a, "running_mean"_a.none(), "running_var"_a.none(), "weight"_a = nb::none(),
      "bias"_a = nb::none(), "training"_a = nb::none(), "momentum"_a = BatchNormOptions().momentum,
      "eps"_a = default_of(BatchNormOptions().eps));
}

void bind_losses(const Binder& def) {
  using Name = const std::string&;
  static constexpr auto reduced = [](const char* operation, Name name) {
    return named<Reduction>(operation, "reduction", name);
  };
  const auto weight = "weight"_a = nb::none();
  const auto reduction = "reduction"_a = "mean";
  const auto ignore_index = "ignore_index"_a = CrossEntropyOptions().ignore_index;
  def.function(
      "cross_entropy",
      [](In x, In target, Optional weights, int64_t ignored, Name how, RealIn smoothing) {
        return cross_entropy(
            x, target, {reduced("cross_entropy", how), or_undefined(weights), ignored, smoothing});
      },
      "input"_a, "target"_a, weight, nb::kw_only(), ignore_index, reduction,
      "label_smoothing"_a = 0.0);
  def.function(
      "nll_loss",
      [](In x, In target, Optional weights, int64_t ignored, Name how) {
        return nll_loss(x, target, {reduced("nll_loss", how), or_undefined(weights), ignored});
      },
      "input"_a, "target"_a, weight, nb::kw_only(), ignore_index, reduction);
  static constexpr const char* binary = "binary_cross_entropy_with_logits";
  def.function(
      binary,
      [](In x, In target, Optional weights, Name how, Optional positive) {
        return binary_cross_entropy_with_logits(
            x, target, {reduced(binary, how), or_undefined(weights), or_undefined(positive)});
      },
      "input"_a, "target"_a, weight, nb::kw_only(), reduction, "pos_weight"_a = nb::none());
}

/// Python's `PhaseScope` only names a phase, so that any thread can enter it, and more than once.
struct PhaseChoice {
  Phase phase;
};

void bind_phase(nb::module_& module) {
  nb::enum_<Phase>(module, "Phase", "What dropout and batch_norm follow, unless they are told.")
      .value("Train", Phase::Train)
      .value("Eval", Phase::Eval);
  module.def("current_phase", &current_phase, "This thread's phase.");
  using Scopes = std::deque<PhaseScope>;
  nb::class_<PhaseChoice>(module, "PhaseScope", "Sets this thread's phase inside a with block.")
      .def(nb::init<Phase>(), "phase"_a)
      .def("__enter__",
           [](const PhaseChoice& self) { detail::per_thread<Scopes>().emplace_back(self.phase); })
      .def("__exit__", [](const PhaseChoice&, const nb::args&) {
        auto& open = detail::per_thread<Scopes>();
        if (open.empty()) detail::fail("PhaseScope: it must be left on the thread that entered it");
        open.pop_back();
      });
}

}  // namespace

void bind_layers(const Binder& def) {
  bind_batch_norm(def);
  bind_losses(def);
  bind_phase(def.module);
}

}  // namespace gradfuse::python
