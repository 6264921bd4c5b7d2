#include "optim/common.h"

#include <fmt/core.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>

#include <cmath>
#include <unordered_map>

namespace gradfuse::optim::common {

std::vector<Variable> checked_parameters(std::string_view name, std::vector<Variable> parameters) {
  if (parameters.empty()) throw Error(fmt::format("{}: needs parameters, but got none", name));
  std::unordered_map<uint64_t, size_t> positions;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!is_floating_point(parameters[i].dtype())) {
      throw DTypeError(fmt::format("{}: parameter {} must be floating-point, but got {}", name, i,
                                   detail::type_name(parameters[i])));
    }
    if (const auto [first, added] = positions.emplace(parameters[i].id(), i); !added) {
      throw Error(
          fmt::format("{}: each variable may be given once, but parameters {} and {} are "
                      "the same one",
                      name, first->second, i));
    }
  }
  return parameters;
}

double checked_setting(std::string_view name, std::string_view setting, double value,
                       double limit) {
  if (value >= 0 && value < limit) return value;
  throw Error(fmt::format("{}: {} must be in [0, {}), but got {}", name, setting, limit, value));
}

double checked_setting(std::string_view name, std::string_view setting, double value) {
  return checked_setting(name, setting, value, HUGE_VAL);
}

void check_gradients(std::string_view name, const std::vector<Variable>& parameters,
                     const std::vector<Tensor>& gradients) {
  if (gradients.size() != parameters.size()) {
    throw ShapeError(fmt::format("{}::step: needs a gradient for each of {} parameters, but got {}",
                                 name, parameters.size(), gradients.size()));
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto problem = [&] {
      return fmt::format(
          "{}::step: gradient {} must be {}, as its parameter is, but got {}", name, i,
          detail::type_name(parameters[i]),
          gradients[i].defined() ? detail::type_name(gradients[i]) : "an undefined tensor");
    };
    if (!gradients[i].defined() || gradients[i].shape() != parameters[i].shape()) {
      throw ShapeError(problem());
    }
    if (gradients[i].dtype() != parameters[i].dtype()) throw DTypeError(problem());
    if (parameters[i].dim() > 0 && gradients[i].device() != parameters[i].device()) {
      throw Error(fmt::format(
          "{}::step: gradient {} is on {}, but its parameter is on {}. Make the optimiser after "
          "moving the model",
          name, i, to_string(gradients[i].device()), to_string(parameters[i].device())));
    }
  }
}

DType state_dtype(const Variable& parameter) { return promote_types(parameter.dtype(), float32); }

Tensor decayed(const Variable& state, double kept, const Tensor& term, Tiny tiny) {
  const Tensor old = detach(state);
  // It leaves room for the product with a learning rate.
  const double least = state.dtype() == float64 ? 0x1p-996 : 0x1p-100;
  const Tensor is_spent = logical_and(term == 0, abs(old) < least);
  const Tensor next = kept * where(is_spent, 0, old) + term;
  return tiny == Tiny::Stays && kept != 0 ? where(is_spent, old, next) : next;
}

Variable scalar_state(double value, Device device) {
  return Variable(tensor(value, {.device = device}), {.trainable = false});
}

std::vector<Variable> zeroed_state(const std::vector<Variable>& parameters) {
  std::vector<Variable> state;
  state.reserve(parameters.size());
  for (const Variable& parameter : parameters) {
    state.emplace_back(zeros(parameter.shape(), {state_dtype(parameter), parameter.device()}),
                       VariableOptions{.trainable = false});
  }
  return state;
}

void check_exact_copy(const Variable* copy) {
  if (copy && !needs_exact_copy(*copy)) return;
  throw DTypeError(
      "step: this optimiser was cast to a 16-bit dtype, in which small updates would vanish. Cast "
      "only the model, and make an optimiser for its parameters");
}

Tensor exact_value(const Variable& parameter, const Tensor& copy) {
  const Tensor value = detach(parameter);
  return where(copy.to(value.dtype()) == value, copy, value.to(copy.dtype()));
}

}  // namespace gradfuse::optim::common
