#include <fmt/core.h>
#include <gradfuse/elementwise.h>
#include <gradfuse/tape.h>

#include "optim/common.h"

namespace gradfuse {
namespace {

std::vector<Variable> parameters_of(const std::vector<detail::OptimizerGroup>& groups) {
  std::vector<Variable> all;
  for (const auto& group : groups)
    all.insert(all.end(), group.parameters.begin(), group.parameters.end());
  return all;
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
  return {std::move(parameters),
          scalar_state(checked_setting(name, "lr", lr)),
          scalar_state(0),
          {},
          std::move(settings)};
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
