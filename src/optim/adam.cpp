#include <gradfuse/ops/elementwise.h>
#include <gradfuse/training/optim.h>

#include <cmath>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

namespace {

template <class Options>
std::vector<Group> make_groups(std::string_view name,
                               const std::vector<ParameterGroup<Options>>& given) {
  std::vector<Group> groups;
  std::vector<Variable> all;
  for (const auto& [parameters, options] : given) {
    groups.push_back(make_group(
        name, parameters, options.lr,
        {{"beta1", checked_setting(name, "the first of betas", options.betas.first, 1)},
         {"beta2", checked_setting(name, "the second of betas", options.betas.second, 1)},
         {"eps", options.eps},
         {"weight_decay", options.weight_decay}}));
    groups.back().state["exp_avg"] = zeroed_state(parameters);
    groups.back().state["exp_avg_sq"] = zeroed_state(parameters);
    all.insert(all.end(), parameters.begin(), parameters.end());
  }
  checked_parameters(name, all);
  return groups;
}

template <bool Decoupled>
void adam_step(const Group& group, std::span<const Tensor> slopes, const Tensor& step,
               Updates& updates) {
  const double beta1 = group.settings.at("beta1"), beta2 = group.settings.at("beta2");
  const double decay = group.settings.at("weight_decay");
  const auto correction = [&](double beta) { return 1 - exp(step * std::log(beta)); };
  const Tensor step_size = detach(group.lr) / correction(beta1);
  const Tensor spread_scale = 1 / sqrt(correction(beta2));
  for (size_t i = 0; i < slopes.size(); ++i) {
    const Variable& exp_avg = group.state.at("exp_avg")[i];
    const Variable& exp_avg_sq = group.state.at("exp_avg_sq")[i];
    auto [value, g] = value_and_gradient(group, i, slopes[i], Decoupled ? 0 : decay);
    if (Decoupled && decay != 0) value = value * (1 - detach(group.lr) * decay).to(value.dtype());
    const Tensor mean = decayed(exp_avg, beta1, (1 - beta1) * g, Tiny::BecomesZero);
    const Tensor mean_square = decayed(exp_avg_sq, beta2, (1 - beta2) * g * g, Tiny::Stays);
    const Tensor spread =
        sqrt(mean_square) * spread_scale.to(value.dtype()) + group.settings.at("eps");
    updates.add(exp_avg, mean);
    updates.add(exp_avg_sq, mean_square);
    move_parameter(group, i, value - step_size.to(value.dtype()) * mean / spread, updates);
  }
}

}  // namespace

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : Adam(std::vector{ParameterGroup<AdamOptions>{std::move(parameters), options}}) {}

Adam::Adam(const std::vector<ParameterGroup<AdamOptions>>& groups)
    : Optimizer(FromFields(), make_groups("Adam", groups)) {}

void Adam::step(const std::vector<Tensor>& gradients) const {
  step_groups("Adam", groups_, gradients, adam_step<false>);
}

AdamW::AdamW(std::vector<Variable> parameters, const AdamWOptions& options)
    : AdamW(std::vector{ParameterGroup<AdamWOptions>{std::move(parameters), options}}) {}

AdamW::AdamW(const std::vector<ParameterGroup<AdamWOptions>>& groups)
    : Optimizer(FromFields(), make_groups("AdamW", groups)) {}

void AdamW::step(const std::vector<Tensor>& gradients) const {
  step_groups("AdamW", groups_, gradients, adam_step<true>);
}

}  // namespace gradfuse::optim
