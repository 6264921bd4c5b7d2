#include "runtime/opaque/opaque.h"

#include <algorithm>

#include "core/cell.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/isolation.h"
#include "runtime/opaque/call_log.h"
#include "runtime/opaque/dependency_tracker.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// The hidden variable that holds the token. Because it is a variable, loops, branches and nested
/// calls pass it along with no code of their own for effects.
const Variable& token_variable() {
  static constinit Lazy<Variable> shared;
  return shared.get([] {
    Variable made = make_variable(make_constant({int64}, int64_t{0}), {});
    cell_of(made).made_in = 0;
    cell_of(made).is_token = true;
    return made;
  });
}

/// Reports what a run of the opaque function `name` used to the calls and the tapes around it.
void announce(const Opaque::Outcome& outcome, std::string_view name) {
  const UseScope named(nullptr, name);
  for (const auto& [use, id] : outcome.uses) {
    UseScope::note(use, id);
    if (use == Use::Compute) announce_hidden_use(id, name);
  }
}

}  // namespace

std::shared_ptr<const Opaque> Opaque::for_derivative(std::string_view derivation, Body body,
                                                     bool gives_token) const {
  const auto made = std::make_shared<Opaque>(name_, HostCalls::Pure, std::move(body), phase_);
  made->gives_token_ = gives_token;
  made->repeats_ = true;
  made->default_dtype_ = default_dtype_;
  made->form_ = fmt::format("{}, {}", form_, derivation);
  return made;
}

Opaque::Outcome Opaque::perform(List inputs, int64_t time) const {
  Outcome outcome;
  const auto collect = [&](Use use, uint64_t id, std::string_view) {
    if (host_calls_ != HostCalls::WithEffects && (use == Use::Assign || use == Use::Draw)) {
      fail<compiler::GraphCaptureError>(
          "{} is taken to be pure, but {}. Mark it with disable", name_,
          use == Use::Draw ? "draws random numbers" : "assigns a variable");
    }
    outcome.uses.emplace(use, id);
  };
  const UseScope::Listener listener = collect;
  const UseScope use_scope(&listener, name_);
  const Isolation isolation;
  const OpaqueCallLog own;
  const PhaseScope phase(phase_);
  const DefaultDTypeScope default_dtype(default_dtype_);

  Tensors given;
  for (const Tensor& input : inputs) given.push_back(make_alias(retained(input)));
  const auto tracker = std::make_shared<DependencyTracker>();
  attach(tracker);
  outcome.results = body_(given);
  for (const Tensor& result : outcome.results) {
    for (const uint64_t id : tracker->origins(result)) outcome.uses.emplace(Use::Compute, id);
  }
  for (const auto& [id, variable] : tracker->variables_read()) {
    if (repeats_ && is_assigned_after(real_cell(variable), time)) {
      fail<AutodiffError>(
          "{} runs again for its derivative, but a variable that it reads ({}) has been assigned "
          "since. Pass that as an argument",
          name_, cell_of(variable).type);
    }
  }
  outcome.results = checked_results(name_, outcome.results, types_of(outcome.results));
  return outcome;
}

Tensors Opaque::run(List inputs, std::span<const TensorType> results) const {
  const List own = inputs.first(inputs.size() - 1);
  const Outcome outcome = OpaqueCallLog::recall_or(
      *this, own, [&] { return perform(own, inputs.back().item<int64_t>()); });
  announce(outcome, name_);
  Tensors outputs = checked_results(name_, outcome.results,
                                    results.first(results.size() - (gives_token_ ? 1 : 0)));
  if (gives_token_)
    outputs.push_back(repeats_ ? make_alias(inputs.back())
                               : make_constant({int64}, assignment_time()));
  return outputs;
}

std::vector<TensorType> Opaque::run_first(List tracers) const {
  const Tensors inputs = current_capture()->real_values(tracers, name_);
  Outcome outcome = perform(inputs, assignment_time());
  std::vector<TensorType> types = types_of(outcome.results);
  OpaqueCallLog::remember(*this, inputs, std::move(outcome));
  return types;
}

Tensors Opaque::call(List inputs, std::vector<TensorType> results, Tensor token) const {
  if (!token.defined()) token = current_capture()->read(token_variable());
  const Tensors all = followed_by(inputs, {&token, 1});
  if (gives_token_) results.push_back(type_of(token));
  const auto write_key = [&](MemoKey& key) {
    key.add(form_);
    for (const TensorType& type : results) key.add(type);
  };
  Tensors outputs = call_control(write_key, all, [&] {
    return Control{.kind = Control::Kind::Opaque,
                   .bodies = {declaration(types_of(all), results)},
                   .host = shared_from_this()};
  });
  if (gives_token_) {
    current_capture()->assign(token_variable(), outputs.back());
    outputs.pop_back();
  }
  return outputs;
}

Tensors checked_results(std::string_view name, List results, std::span<const TensorType> types) {
  if (results.size() != types.size())
    fail<ShapeError>("{} must return {} tensors, but returned {}", name, types.size(),
                     results.size());
  const Isolation isolation;
  Tensors checked;
  for (size_t i = 0; i < types.size(); ++i) {
    if (!results[i].defined())
      fail("result {} of {} must be {}, but has no value", i, name, types[i]);
    const TensorType& type = type_of(results[i]);
    if (type.dtype != types[i].dtype)
      fail<DTypeError>("result {} of {} must be {}, but got {}", i, name, types[i], type);
    if (!same(type.shape, types[i].shape))
      fail<ShapeError>("result {} of {} must be {}, but got {}", i, name, types[i], type);
    checked.push_back(retained(apply(Prim::Contiguous, {results[i]})));
  }
  return checked;
}

void raise_closed_over(std::string_view name) {
  fail<AutodiffError>(
      "no tape sees into {}, so it has no derivative for what it closes over, but one is needed. "
      "Pass that as an argument, or detach it",
      name);
}

void raise_opaque_in_vmap(std::string_view name) {
  fail<compiler::GraphCaptureError>(
      "vmap cannot map {}, since it is opaque, and so it has no Jacobian either. Call it on the "
      "whole batch",
      name);
}

}  // namespace gradfuse::detail
