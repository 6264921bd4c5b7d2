#pragma once

#include <gradfuse/training/optim.h>

#include <string_view>
#include <utility>
#include <vector>

/// What all optimisers share. `name` is the optimiser's, for messages.
namespace gradfuse::optim::common {

/// Raises unless there are parameters, all floating-point and each a cell of its own.
std::vector<Variable> checked_parameters(std::string_view name, std::vector<Variable> parameters);

/// Raises unless `value` is in [0, limit).
double checked_setting(std::string_view name, std::string_view setting, double value, double limit);
double checked_setting(std::string_view name, std::string_view setting, double value);

void check_gradients(std::string_view name, const std::vector<Variable>& parameters,
                     const std::vector<Tensor>& gradients);

/// The dtype of a parameter's state and arithmetic: at least `float32`.
DType state_dtype(const Variable& parameter);

/// An untrainable 0-d `float64` variable.
Variable scalar_state(double value, Device device = cpu);
/// Untrainable zeros, shaped like each parameter.
std::vector<Variable> zeroed_state(const std::vector<Variable>& parameters);

/// `kept * state + term`. Where terms stay zero, a state would decay into the subnormal numbers, on
/// which many processors are slow. So a tiny one becomes 0 there or, if steps are divided by it,
/// stays as it is.
enum class Tiny : uint8_t { BecomesZero, Stays };
Tensor decayed(const Variable& state, double kept, const Tensor& term, Tiny tiny);

/// The name of the state that has 16-bit parameters with all their digits. Small updates would
/// vanish without it. Checkpoints may lack it.
inline constexpr const char* exact_copy = "float32_copy";

inline bool needs_exact_copy(const Variable& parameter) { return itemsize(parameter.dtype()) == 2; }

/// Raises if the copy that a parameter needs is missing or narrow, as after `nn::cast`.
void check_exact_copy(const Variable* copy);

/// The detached parameter in the dtype of `copy`, with the digits of `copy` wherever that still
/// rounds to it. Elsewhere something else has assigned to the parameter.
Tensor exact_value(const Variable& parameter, const Tensor& copy);

/// New values, which are assigned at one instant once all have been computed.
class Updates {
 public:
  void add(const Variable& variable, const Tensor& value) {
    updates_.emplace_back(variable, value.to(variable.dtype()));
  }
  void commit() const { detail::assign_at_once(updates_); }

 private:
  std::vector<std::pair<Variable, Tensor>> updates_;
};

using Group = detail::OptimizerGroup;

/// A group's parameter and its gradient with weight decay, detached and in the state's dtype.
std::pair<Tensor, Tensor> value_and_gradient(const Group& group, size_t position,
                                             const Tensor& gradient, double weight_decay);
/// Adds the new value of a group's parameter.
void move_parameter(const Group& group, size_t position, const Tensor& value, Updates& updates);

/// Raises if a setting is negative.
Group make_group(std::string_view name, std::vector<Variable> parameters, double lr,
                 std::map<std::string, double> settings);

/// It takes a group, its gradients, and the number of this step from 1 on.
using GroupStep = void (*)(const Group&, std::span<const Tensor>, const Tensor&, Updates&);
void step_groups(std::string_view name, const std::vector<Group>& groups,
                 const std::vector<Tensor>& gradients, GroupStep step);

}  // namespace gradfuse::optim::common
