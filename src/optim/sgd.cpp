#include <gradfuse/elementwise.h>
#include <gradfuse/optim.h>
#include <gradfuse/tape.h>

#include "optim/common.h"

namespace gradfuse::optim {

using namespace common;

SGD::SGD(std::vector<Variable> parameters, const SGDOptions& options)
    : parameters_(checked_parameters("SGD", std::move(parameters))),
      lr_(scalar_state(checked_setting("SGD", "lr", options.lr))),
      momentum_(checked_setting("SGD", "momentum", options.momentum)),
      weight_decay_(checked_setting("SGD", "weight_decay", options.weight_decay)),
      nesterov_(options.nesterov) {
  if (nesterov_ && momentum_ == 0) throw Error("SGD: nesterov needs a momentum, but got 0");
  if (momentum_ != 0) momentum_buffer_ = zeroed_state(parameters_);
}

SGD::SGD(FromFields, std::vector<Variable> parameters, Variable lr,
         std::vector<Variable> momentum_buffer, double momentum, double weight_decay, bool nesterov)
    : parameters_(std::move(parameters)),
      lr_(std::move(lr)),
      momentum_buffer_(std::move(momentum_buffer)),
      momentum_(momentum),
      weight_decay_(weight_decay),
      nesterov_(nesterov) {}

void SGD::step(const std::vector<Tensor>& gradients) const {
  check_gradients("SGD", parameters_, gradients);
  const detail::Unlisted unlisted;
  const Tensor lr = detach(lr_);
  Updates updates;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    auto [value, direction] = value_and_gradient(parameters_[i], gradients[i], weight_decay_);
    if (momentum_ != 0) {
      const Tensor velocity = momentum_ * detach(momentum_buffer_[i]) + direction;
      updates.add(momentum_buffer_[i], velocity);
      direction = nesterov_ ? direction + momentum_ * velocity : velocity;
    }
    updates.add(parameters_[i], value - lr.to(value.dtype()) * direction);
  }
  updates.commit();
}

}  // namespace gradfuse::optim
