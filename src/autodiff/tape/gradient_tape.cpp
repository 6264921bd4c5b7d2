#include <algorithm>

#include "autodiff/tape/foreign_operation.h"
#include "autodiff/tape/tape.h"
#include "core/tree.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/operation.h"

// The public face of a tape.
namespace gradfuse {

using namespace detail;

namespace {

/// Unlike `owned_tape`, this also serves a sink or an observer.
Tape& open_tape(const GradientTape& tape) {
  const std::shared_ptr<Tape>& state = Access::state(tape);
  if (!state) fail<AutodiffError>("needs a tape, but got a moved-from one");
  state->check_open();
  return *state;
}

}  // namespace

Tape& detail::owned_tape(const GradientTape& tape) {
  Tape& state = open_tape(tape);
  state.check_owner();
  return state;
}

Unlisted::Unlisted() : before_(std::exchange(current_level().unlisted, true)) {}

Unlisted::~Unlisted() { current_level().unlisted = before_; }

GradientTape::Pause::Pause(Access, std::shared_ptr<Tape> tape) : tape_(std::move(tape)) {
  tape_->pause();
}

GradientTape::Pause::~Pause() { tape_->resume(); }

GradientTape::GradientTape(const TapeOptions& options)
    : state_(std::make_shared<Tape>(options, Tape::Extent::Everything)) {
  state_->start();
}

GradientTape& GradientTape::operator=(GradientTape&& other) noexcept {
  const GradientTape replaced(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}

GradientTape::~GradientTape() {
  if (state_) detach_recorder(*state_);
}

void GradientTape::stop() {
  const OpScope op("stop", Place());
  detach_recorder(owned_tape(*this));
}

void GradientTape::watch_leaves(const Leaves& leaves, Location where) {
  const OpScope op("watch", where);
  Tape& tape = owned_tape(*this);
  for (const tree::Leaf& leaf : leaves) tape.watch(leaf);
}

void GradientTape::stop_watching_leaves(const Leaves& leaves, Location where) {
  const OpScope op("stop_watching", where);
  Tape& tape = owned_tape(*this);
  for (const tree::Leaf& leaf : leaves) tape.stop_watching(leaf);
}

void GradientTape::suppress_recording() {
  const OpScope op("suppress_recording", Place());
  owned_tape(*this).pause();
}

void GradientTape::resume_recording() {
  const OpScope op("resume_recording", Place());
  if (!owned_tape(*this).resume())
    fail<AutodiffError>("needs an earlier suppress_recording, but each has been resumed");
}

GradientTape::Pause GradientTape::paused() {
  const OpScope op("paused", Place());
  return Access::make<Pause>(owned_tape(*this).shared_from_this());
}

tree::Flat GradientTape::gradient_flat(const Leaves& targets, WriteTrees sources,
                                       const GradientOptions& options, Location where) {
  const OpScope op("gradient", where);
  tree::Flat flat = flatten_written(sources);
  Tape& tape = owned_tape(*this);
  for (const tree::Leaf& target : targets) {
    if (const Tensor* tensor = target.tensor()) tape.require_no_gaps({tensor, 1});
  }
  flat.leaves = tape.gradient(targets, flat.leaves, sources, options);
  return flat;
}

void GradientTape::record_operation(const std::string& name, const std::vector<Tensor>& inputs,
                                    const std::vector<Tensor>& outputs, BackwardFunction backward,
                                    Location where) {
  const OpScope op("record_operation", where.line() == 0 ? thread_state.foreign_place : where);
  Tape& tape = owned_tape(*this);
  if (!backward) fail<AutodiffError>("{} needs a backward function, but got none", name);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (std::ranges::count(inputs, id_of(outputs[i]), id_of) +
            std::ranges::count(outputs, id_of(outputs[i]), id_of) >
        1)
      fail<AutodiffError>(
          "each output of {} must be a tensor of its own, but output {} is also an input or "
          "another output. Use detach for a new one",
          name, i);
  }
  const Attributes call = ForeignOperation::call(name, inputs, outputs, std::move(backward));
  const Tape::Attachment attachment(tape);
  const auto describe = [&](OpTrace& trace) {
    trace.name = name;
    trace.inputs = inputs;
  };
  Operation::run(describe, Operation::Steps::Always, [&] {
    record_step(Prim::Call, inputs, call, outputs);
    return std::span(outputs);
  });
}

void GradientTape::record_trace(const OpTrace& trace, Location where) {
  const OpScope op("record_trace", where);
  (current_capture() ? owned_tape : open_tape)(*this).add_trace(trace);
}

std::vector<OpTrace> GradientTape::operations() const {
  const OpScope op("operations", Place());
  std::vector<OpTrace> traces;
  for (const Recording::Listed& listed :
       (current_capture() ? owned_tape : open_tape)(*this).recording().operations)
    traces.push_back(listed.trace());
  return traces;
}

GradientTape GradientTape::copy() const {
  const OpScope op("copy", Place());
  return Access::make<GradientTape>(owned_tape(*this).copy());
}

void GradientTape::clear() {
  const OpScope op("clear", Place());
  owned_tape(*this).clear();
}

void GradientTape::prune_leaves(const Leaves& outputs, Location where) {
  const OpScope op("prune", where);
  detail::prune(owned_tape(*this).recording(), outputs);
}

GradientTape::Leaves GradientTape::replay_leaves(const Leaves& outputs,
                                                 const Replacements& replacements,
                                                 Location where) const {
  const OpScope op("replay", where);
  const Excerpt excerpt = excerpt_of(owned_tape(*this).recording(), outputs, replacements);
  const Tensors results = evaluate(excerpt.graph, excerpt.inputs);
  return {results.begin(), results.end()};
}

}  // namespace gradfuse
