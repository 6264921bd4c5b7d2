#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

namespace {

void rmsprop_step(const Group& group, std::span<const Tensor> slopes, const Tensor&,
                  Updates& updates) {
  const double alpha = group.settings.at("alpha"), momentum = group.settings.at("momentum");
  for (size_t i = 0; i < slopes.size(); ++i) {
    const auto advanced = [&](const char* name, double kept, const Tensor& term,
                              Tiny tiny = Tiny::BecomesZero) {
      const Variable& state = group.state.at(name)[i];
      Tensor next = decayed(state, kept, term, tiny);
      updates.add(state, next);
      return next;
    };
    const auto [value, g] =
        value_and_gradient(group, i, slopes[i], group.settings.at("weight_decay"));
    Tensor spread = advanced("square_avg", alpha, (1 - alpha) * g * g, Tiny::Stays);
    // Rounding could take the variance of a steady gradient below zero.
    if (group.settings.at("centered") != 0)
      spread = relu(spread - square(advanced("grad_avg", alpha, (1 - alpha) * g)));
    Tensor direction = g / (sqrt(spread) + group.settings.at("eps"));
    if (momentum != 0) direction = advanced("momentum_buffer", momentum, direction);
    move_parameter(group, i, value - detach(group.lr).to(value.dtype()) * direction, updates);
  }
}

void adagrad_step(const Group& group, std::span<const Tensor> slopes, const Tensor& step,
                  Updates& updates) {
  const Tensor lr = detach(group.lr) / (1 + (step - 1) * group.settings.at("lr_decay"));
  for (size_t i = 0; i < slopes.size(); ++i) {
    const Variable& squares = group.state.at("sum")[i];
    const auto [value, g] =
        value_and_gradient(group, i, slopes[i], group.settings.at("weight_decay"));
    const Tensor total = detach(squares) + g * g;
    updates.add(squares, total);
    move_parameter(group, i,
                   value - lr.to(value.dtype()) * g / (sqrt(total) + group.settings.at("eps")),
                   updates);
  }
}

}  // namespace

RMSprop::RMSprop(std::vector<Variable> parameters, const RMSpropOptions& options)
    : RMSprop(std::vector{ParameterGroup<RMSpropOptions>{std::move(parameters), options}}) {}

RMSprop::RMSprop(const std::vector<ParameterGroup<RMSpropOptions>>& groups)
    : Optimizer(FromFields(), {}) {
  for (const auto& [parameters, options] : groups) {
    Group& group = groups_.emplace_back(
        make_group("RMSprop", parameters, options.lr,
                   {{"alpha", checked_setting("RMSprop", "alpha", options.alpha, 1)},
                    {"eps", options.eps},
                    {"weight_decay", options.weight_decay},
                    {"momentum", options.momentum},
                    {"centered", options.centered ? 1 : 0}}));
    group.state["square_avg"] = zeroed_state(parameters);
    if (options.momentum != 0) group.state["momentum_buffer"] = zeroed_state(parameters);
    if (options.centered) group.state["grad_avg"] = zeroed_state(parameters);
  }
  checked_parameters("RMSprop", parameters());
}

void RMSprop::step(const std::vector<Tensor>& gradients) const {
  step_groups("RMSprop", groups_, gradients, rmsprop_step);
}

Adagrad::Adagrad(std::vector<Variable> parameters, const AdagradOptions& options)
    : Adagrad(std::vector{ParameterGroup<AdagradOptions>{std::move(parameters), options}}) {}

Adagrad::Adagrad(const std::vector<ParameterGroup<AdagradOptions>>& groups)
    : Optimizer(FromFields(), {}) {
  for (const auto& [parameters, options] : groups) {
    Group& group = groups_.emplace_back(make_group("Adagrad", parameters, options.lr,
                                                   {{"lr_decay", options.lr_decay},
                                                    {"weight_decay", options.weight_decay},
                                                    {"eps", options.eps}}));
    const double start =
        checked_setting("Adagrad", "initial_accumulator_value", options.initial_accumulator_value);
    for (const Variable& squares : group.state["sum"] = zeroed_state(parameters))
      squares.assign(full_like(squares, start));
  }
  checked_parameters("Adagrad", parameters());
}

void Adagrad::step(const std::vector<Tensor>& gradients) const {
  step_groups("Adagrad", groups_, gradients, adagrad_step);
}

}  // namespace gradfuse::optim
