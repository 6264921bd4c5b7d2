#include "runtime/opaque.h"

#include <algorithm>

#include "core/cell.h"
#include "runtime/apply.h"
#include "runtime/isolation.h"
#include "runtime/rehearsal.h"
#include "runtime/trace.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// Each function with effects reads this variable and assigns it. Loops, branches and nested calls
/// then thread it as they do any other.
const Variable& token() {
  static constinit Lazy<Variable> shared;
  return shared.get([] {
    Variable made = make_variable(make_constant({int64}, int64_t{0}), {});
    cell_of(made).made_in = 0;
    cell_of(made).is_token = true;
    return made;
  });
}

/// Finds the tensors and variables that a function computes with, and did not make.
class Watcher final : public Recorder {
 public:
  explicit Watcher(List inputs) { note_made(inputs); }

  void record(Prim prim, List operands, const Attributes&, List results) override {
    if (prim != Prim::Detach) note_used(operands);
    note_made(results);
  }
  void record_read(const Variable& variable, const Tensor& value) override {
    reads_[id_of(value)] = variable.id();
  }
  bool follows(const Tensor&) const override { return false; }
  void record_hidden_use(uint64_t, std::string_view) override {}
  RegionPointer prepare_call(const RegionPointer& region, const std::vector<bool>&) const override {
    return region;
  }
  void on_fallback() override {}

  void note_used(List tensors) {
    for (const Tensor& tensor : tensors) {
      const uint64_t id = id_of(tensor);
      if (!made_.contains(id)) used.insert(reads_.contains(id) ? reads_[id] : id);
    }
  }

  std::set<uint64_t> used;

 private:
  void note_made(List tensors) {
    for (const Tensor& tensor : tensors) made_.insert(id_of(tensor));
  }

  std::set<uint64_t> made_;
  std::unordered_map<uint64_t, uint64_t> reads_;  // The variable of each value that was read.
};

/// Tells the calls and the tapes around this thread's run of `name`.
void announce(const Opaque::Outcome& outcome, std::string_view name) {
  const Enclosure named(nullptr, name);
  for (const auto& [use, id] : outcome.uses) {
    Enclosure::note(use, id);
    for (const Level* level = &current_level(); level && use == Use::Compute;
         level = level->outer) {
      for (const auto& recorder : level->recorders) {
        if (recorder->attached) recorder->record_hidden_use(id, name);
      }
    }
  }
}

}  // namespace

std::shared_ptr<const Opaque> Opaque::with_body(Body body, bool takes_token) const {
  return std::make_shared<const Opaque>(name_, Reach::PureFunctions, std::move(body), phase_,
                                        takes_token);
}

Opaque::Outcome Opaque::perform(List inputs) const {
  Outcome outcome;
  const auto collect = [&](Use use, uint64_t id, std::string_view) {
    if (reach_ != Reach::Effects && (use == Use::Assign || use == Use::Draw)) {
      fail<compiler::GraphCaptureError>(
          "{} is taken to be pure, but {}. Mark it with disable", name_,
          use == Use::Draw ? "draws random numbers" : "assigns a variable");
    }
    outcome.uses.emplace(use, id);
  };
  const Enclosure::Listener listener = collect;
  const Enclosure enclosure(&listener, name_);
  const Isolation isolation;
  const Rehearsal own;
  const PhaseScope phase(phase_);

  Tensors given;
  for (const Tensor& input : inputs) given.push_back(make_alias(retained(input)));
  const auto watcher = std::make_shared<Watcher>(given);
  attach(watcher);
  outcome.results = body_(given);
  watcher->note_used(outcome.results);
  const auto is_real = [](const Tensor& result) { return is_floating_point(result.dtype()); };
  if (std::ranges::any_of(outcome.results, is_real)) {
    for (const uint64_t id : watcher->used) outcome.uses.emplace(Use::Compute, id);
  }
  outcome.results = checked_results(name_, outcome.results, types_of(outcome.results));
  return outcome;
}

Tensors Opaque::run(List inputs, std::span<const TensorType> results) const {
  const size_t tokens = takes_token_ ? 1 : 0;
  const List own = inputs.first(inputs.size() - tokens);
  const Outcome outcome = Rehearsal::recall_or(*this, own, [&] { return perform(own); });
  announce(outcome, name_);
  return followed_by(
      checked_results(name_, outcome.results, results.first(results.size() - tokens)),
      inputs.last(tokens));
}

std::vector<TensorType> Opaque::run_first(List stand_ins) const {
  const Tensors inputs = current_capture()->real_values(stand_ins, name_);
  Outcome outcome = perform(inputs);
  std::vector<TensorType> types = types_of(outcome.results);
  Rehearsal::remember(*this, inputs, std::move(outcome));
  return types;
}

Tensors Opaque::call(List inputs, std::vector<TensorType> results) const {
  Tensors all(inputs.begin(), inputs.end());
  if (takes_token_) {
    all.push_back(current_capture()->read(token()));
    results.push_back(type_of(all.back()));
  }
  Graph declaration;
  for (const Tensor& input : all) declaration.add_input(type_of(input));
  for (const TensorType& type : results)
    declaration.outputs.push_back(
        declaration.add(Prim::Constant, {}, {.dtype = type.dtype, .sizes = type.shape}));
  Tensors outputs = call_control(
      {.kind = Control::Kind::Opaque, .bodies = {declaration}, .host = shared_from_this()}, all);
  if (takes_token_) {
    current_capture()->assign(token(), outputs.back());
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
      "{} is opaque, so it has no derivative for what it closes over, but one is needed. Pass that "
      "as an argument, or detach it",
      name);
}

void raise_opaque_in_lanes(std::string_view name) {
  fail<compiler::GraphCaptureError>(
      "vmap cannot map {}, since it is opaque, and so it has no Jacobian either. Call it on the "
      "whole batch",
      name);
}

}  // namespace gradfuse::detail
