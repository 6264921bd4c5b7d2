#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/tape.h>
#include <gradfuse/training/optim.h>

#include <numbers>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

Schedule::Schedule(const detail::Optimizer& optimizer, const ScheduleOptions& options)
    : step_(scalar_state(0)), options_(options) {
  checked_setting("Schedule", "warmup_steps", static_cast<double>(options.warmup_steps));
  checked_setting("Schedule", "cosine_steps", static_cast<double>(options.cosine_steps));
  checked_setting("Schedule", "final_factor", options.final_factor);
  checked_setting("Schedule", "step_size", static_cast<double>(options.step_size));
  checked_setting("Schedule", "gamma", options.gamma);
  for (int64_t group = 0; group < optimizer.num_groups(); ++group) {
    rates_.push_back(optimizer.lr(group));
    first_rates_.push_back(scalar_state(rates_.back().item<double>()));
  }
  go_to(step_);
}

void Schedule::step() const { go_to(detach(step_) + 1); }

void Schedule::go_to(const Tensor& step) const {
  const detail::Unlisted unlisted;
  const auto& [warmup_steps, cosine_steps, final_factor, step_size, gamma] = options_;
  const Tensor since = maximum(step - warmup_steps, 0);
  Tensor factor = warmup_steps > 0 ? minimum((step + 1) / warmup_steps, 1) : ones_like(step);
  if (cosine_steps > 0) {
    const Tensor left = (1 + cos(minimum(since / cosine_steps, 1) * std::numbers::pi)) / 2;
    factor = factor * (final_factor + (1 - final_factor) * left);
  }
  if (step_size > 0) factor = factor * pow(gamma, floor_divide(since, step_size));

  Updates updates;
  updates.add(step_, step);
  for (size_t i = 0; i < rates_.size(); ++i)
    updates.add(rates_[i], detach(first_rates_[i]) * factor);
  updates.commit();
}

}  // namespace gradfuse::optim
