#include "backends/cpu/standalone/parts.h"

namespace gradfuse::detail::cpu {

void Parts::add(const Plan& plan) {
  const auto add_function = [&](const loop::Function& function) {
    if (functions_.try_emplace(serialize(function), parts_.size()).second)
      parts_.emplace_back(function);
  };
  for (const Step& step : plan.steps) {
    for (const Plan& body : step.bodies) add(body);
    if (const auto* kernel = std::get_if<KernelLaunch>(&step.work)) {
      add_function(kernel->function);
      std::ranges::for_each(kernel->routines, add_function);
    }
  }
}

size_t Parts::add(const Tensor& constant) {
  const auto [entry, added] = constants_.try_emplace(id_of(constant), parts_.size());
  if (added) parts_.emplace_back(as_contiguous(constant));
  return entry->second;
}

}  // namespace gradfuse::detail::cpu
