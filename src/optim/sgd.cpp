#include <gradfuse/ops/elementwise.h>
#include <gradfuse/training/optim.h>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

SGD::SGD(std::vector<Variable> parameters, const SGDOptions& options)
    : SGD(std::vector{ParameterGroup<SGDOptions>{std::move(parameters), options}}) {}

SGD::SGD(const std::vector<ParameterGroup<SGDOptions>>& groups) : Optimizer(FromFields(), {}) {
  for (const auto& [parameters, options] : groups) {
    if (options.nesterov && options.momentum == 0)
      throw Error("SGD: nesterov needs a momentum, but got 0");
    Group& group = groups_.emplace_back(make_group("SGD", parameters, options.lr,
                                                   {{"momentum", options.momentum},
                                                    {"weight_decay", options.weight_decay},
                                                    {"nesterov", options.nesterov ? 1 : 0}}));
    if (options.momentum != 0) group.state["momentum_buffer"] = zeroed_state(parameters);
  }
  checked_parameters("SGD", parameters());
}

void SGD::step(const std::vector<Tensor>& gradients) const {
  step_groups(
      "SGD", groups_, gradients,
      [](const Group& group, std::span<const Tensor> slopes, const Tensor&, Updates& updates) {
        const double momentum = group.settings.at("momentum");
        const Tensor lr = detach(group.lr);
        for (size_t i = 0; i < slopes.size(); ++i) {
          auto [value, direction] =
              value_and_gradient(group, i, slopes[i], group.settings.at("weight_decay"));
          if (momentum != 0) {
            const Variable& buffer = group.state.at("momentum_buffer")[i];
            const Tensor velocity = decayed(buffer, momentum, direction, Tiny::BecomesZero);
            updates.add(buffer, velocity);
            direction =
                group.settings.at("nesterov") != 0 ? direction + momentum * velocity : velocity;
          }
          move_parameter(group, i, value - lr.to(value.dtype()) * direction, updates);
        }
      });
}

}  // namespace gradfuse::optim
