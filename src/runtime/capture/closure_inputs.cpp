#include "runtime/capture/closure_inputs.h"

#include <algorithm>
#include <unordered_map>

#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/draws.h"
#include "runtime/variables.h"

namespace gradfuse::detail {

ClosureInputs::ClosureInputs(std::vector<const Captured*> functions)
    : functions_(std::move(functions)) {
  for (const Captured* function : functions_) {
    for (const Feeds::VariableUse& use : function->feeds.variables) {
      if (!use.assigned || state_of(use.in({})) < assigned_.size()) continue;
      assigned_.push_back(use.in({}));
      state_.push_back(read_variable(assigned_.back()));
    }
  }
  std::unordered_map<const TensorState*, size_t> positions;
  for (const Captured* function : functions_) {
    std::vector<Source>& sources = sources_.emplace_back();
    const auto add = [&](Source::Kind kind, size_t input, Tensor value) {
      // What both branches use is one input, so that either can update it in place.
      const auto [entry, is_new] =
          positions.try_emplace(Access::state(value).get(), constants_.size());
      sources.push_back({kind, entry->second, input});
      if (is_new) constants_.push_back(std::move(value));
    };
    for (const auto& [input, value] : function->feeds.outside)
      add(Source::Kind::Constant, input, value);
    for (const Feeds::VariableUse& use : function->feeds.variables) {
      if (!use.input) continue;
      const size_t position = state_of(use.in({}));
      if (position < assigned_.size())
        sources.push_back({Source::Kind::State, position, *use.input});
      else
        add(Source::Kind::Constant, *use.input, read_variable(use.in({})));
    }
    for (const Feeds::Draws& draws : function->feeds.draws) {
      const auto [seed, draw] = reserve_draws(draws.generator, 1);
      add(Source::Kind::Key, draws.input, apply(Prim::RandomBits, {seed, draw}));
      draws_ = true;
    }
  }
}

size_t ClosureInputs::state_of(const Variable& variable) const {
  return static_cast<size_t>(std::ranges::find(assigned_, variable.id(), &Variable::id) -
                             assigned_.begin());
}

Tensors ClosureInputs::inputs_of(size_t function, std::span<const Tensor> arguments,
                                 std::span<const Tensor> constants, std::span<const Tensor> state,
                                 const Tensor& step) const {
  Tensors inputs(arguments.begin(), arguments.end());
  inputs.resize(functions_[function]->feeds.input_count);
  for (const auto& [kind, position, input] : sources_[function]) {
    inputs[input] = kind == Source::Kind::State ? state[position] : constants[position];
    if (kind != Source::Kind::Key) continue;
    // Mixing the key with the iteration's number gives a new seed, whose draws start at 0.
    inputs[input + 1] = constant({int64}, false);
    inputs[input] =
        apply(Prim::RandomBits, {inputs[input], step.defined() ? step : inputs[input + 1]});
  }
  return inputs;
}

Tensors ClosureInputs::run(size_t function, std::span<const Tensor> arguments,
                           std::span<const Tensor> constants, Tensors& state,
                           const Tensor& step) const {
  const Captured& captured = *functions_[function];
  Tensors results = evaluate(captured, inputs_of(function, arguments, constants, state, step));
  for (size_t i = captured.feeds.variables.size(); i-- > 0;) {
    const Feeds::VariableUse& use = captured.feeds.variables[i];
    if (!use.assigned) continue;
    Tensor& value = state[state_of(use.in({}))];
    value = apply(Prim::Reassigned, {results.back(), value});
    results.pop_back();
  }
  return results;
}

Tensors ClosureInputs::call(WriteKey write_key, std::span<const Tensor> inputs,
                            FunctionRef<Control()> make) const {
  const auto write_all = [&](MemoKey& key) {
    write_key(key);
    for (const std::vector<Source>& sources : sources_) {
      for (const Source& source : sources) key.add(static_cast<int64_t>(source.position));
    }
    for (const Captured* function : functions_) {
      add_function(key, *function);
      for (const Feeds::VariableUse& use : function->feeds.variables)
        key.add(static_cast<int64_t>(state_of(use.in({}))));
    }
  };
  const auto check = [&](Use use, uint64_t id, std::string_view by) {
    for (const Captured* function : functions_) function->feeds.check_use({}, {}, use, id, by);
  };
  const UseScope::Listener listener = check;
  const UseScope use_scope(&listener);
  return call_control(write_all, inputs, make);
}

void ClosureInputs::assign(std::span<const Tensor> state) const {
  for (size_t i = 0; i < assigned_.size(); ++i) assigned_[i].assign(state[i]);
}

}  // namespace gradfuse::detail
