#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/tape.h>

#include <algorithm>

#include "optim/common.h"

namespace gradfuse {
namespace {

std::vector<Variable> parameters_of(const std::vector<detail::OptimizerGroup>& groups) {
  std::vector<Variable> all;
  for (const auto& group : groups)
    all.insert(all.end(), group.parameters.begin(), group.parameters.end());
  return all;
}

/// Null if the parameter has none.
const Variable* exact_copy_of(const detail::OptimizerGroup& group, size_t position) {
  const Variable& parameter = group.parameters[position];
  if (!optim::common::needs_exact_copy(parameter)) return nullptr;
  const auto copies = group.state.find(optim::common::exact_copy);
  const Variable* copy = copies == group.state.end() ? nullptr : &copies->second[position];
  optim::common::check_exact_copy(copy);
  return copy;
}

}  // namespace

std::vector<Variable> detail::Optimizer::parameters() const { return parameters_of(groups_); }

const Variable& detail::Optimizer::lr(int64_t group) const {
  if (group < 0 || group >= num_groups())
    throw IndexError(
        fmt::format("lr: the group must be in [0, {}), but got {}", num_groups(), group));
  return groups_[static_cast<size_t>(group)].lr;
}

namespace optim::common {

Group make_group(std::string_view name, std::vector<Variable> parameters, double lr,
                 std::map<std::string, double> settings) {
  for (const auto& [setting, value] : settings) checked_setting(name, setting, value);
  // On a GPU, a step then copies nothing to the CPU, and need not wait.
  Device device = parameters.empty() ? cpu : parameters[0].device();
  for (const Variable& parameter : parameters) {
    if (parameter.device() != device) device = cpu;
  }
  Group group{std::move(parameters),
              scalar_state(checked_setting(name, "lr", lr), device),
              scalar_state(0, device),
              {},
              std::move(settings)};
  if (std::ranges::none_of(group.parameters, needs_exact_copy)) return group;
  for (const Variable& parameter : group.parameters) {
    group.state[exact_copy].emplace_back(
        zeros(needs_exact_copy(parameter) ? parameter.shape() : Shape(0),
              {.device = parameter.device()}),
        VariableOptions{.trainable = false});
  }
  return group;
}

std::pair<Tensor, Tensor> value_and_gradient(const Group& group, size_t position,
                                             const Tensor& gradient, double weight_decay) {
  const Variable& parameter = group.parameters[position];
  const Variable* copy = exact_copy_of(group, position);
  const Tensor value =
      (copy ? exact_value(parameter, detach(*copy)) : detach(parameter)).to(state_dtype(parameter));
  const Tensor slope = detach(gradient).to(value.dtype());
  return {value, weight_decay == 0 ? slope : slope + weight_decay * value};
}

void move_parameter(const Group& group, size_t position, const Tensor& value, Updates& updates) {
  updates.add(group.parameters[position], value);
  if (const Variable* copy = exact_copy_of(group, position)) updates.add(*copy, value);
}

void step_groups(std::string_view name, const std::vector<Group>& groups,
                 const std::vector<Tensor>& gradients, GroupStep step) {
  check_gradients(name, parameters_of(groups), gradients);
  const detail::Unlisted unlisted;
  Updates updates;
  std::span<const Tensor> rest = gradients;
  for (const Group& group : groups) {
    const Tensor count = detach(group.step) + 1;
    updates.add(group.step, count);
    step(group, rest.first(group.parameters.size()), count, updates);
    rest = rest.subspan(group.parameters.size());
  }
  updates.commit();
}

}  // namespace optim::common
}  // namespace gradfuse
