#include <gradfuse/elementwise.h>
#include <gradfuse/optim.h>
#include <gradfuse/tape.h>

#include <cmath>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

Adam::Adam(std::vector<Variable> parameters, const AdamOptions& options)
    : parameters_(checked_parameters("Adam", std::move(parameters))),
      lr_(scalar_state(checked_setting("Adam", "lr", options.lr))),
      step_(scalar_state(0)),
      exp_avg_(zeroed_state(parameters_)),
      exp_avg_sq_(zeroed_state(parameters_)),
      betas_(checked_setting("Adam", "the first of betas", options.betas.first, 1),
             checked_setting("Adam", "the second of betas", options.betas.second, 1)),
      eps_(checked_setting("Adam", "eps", options.eps)),
      weight_decay_(checked_setting("Adam", "weight_decay", options.weight_decay)) {}

Adam::Adam(FromFields, std::vector<Variable> parameters, Variable lr, Variable step,
           std::vector<Variable> exp_avg, std::vector<Variable> exp_avg_sq,
           std::pair<double, double> betas, double eps, double weight_decay)
    : parameters_(std::move(parameters)),
      lr_(std::move(lr)),
      step_(std::move(step)),
      exp_avg_(std::move(exp_avg)),
      exp_avg_sq_(std::move(exp_avg_sq)),
      betas_(std::move(betas)),
      eps_(eps),
      weight_decay_(weight_decay) {}

void Adam::step(const std::vector<Tensor>& gradients) const {
  check_gradients("Adam", parameters_, gradients);
  const detail::Unlisted unlisted;
  const auto [beta1, beta2] = betas_;
  const Tensor step = detach(step_) + 1;
  const auto correction = [&](double beta) { return 1 - exp(step * std::log(beta)); };
  const Tensor step_size = detach(lr_) / correction(beta1);
  const Tensor spread_scale = 1 / sqrt(correction(beta2));

  Updates updates;
  updates.add(step_, step);
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto [value, g] = value_and_gradient(parameters_[i], gradients[i], weight_decay_);
    const Tensor mean = beta1 * detach(exp_avg_[i]) + (1 - beta1) * g;
    const Tensor mean_square = beta2 * detach(exp_avg_sq_[i]) + (1 - beta2) * g * g;
    const Tensor spread = sqrt(mean_square) * spread_scale.to(value.dtype()) + eps_;
    updates.add(exp_avg_[i], mean);
    updates.add(exp_avg_sq_[i], mean_square);
    updates.add(parameters_[i], value - step_size.to(value.dtype()) * mean / spread);
  }
  updates.commit();
}

}  // namespace gradfuse::optim
