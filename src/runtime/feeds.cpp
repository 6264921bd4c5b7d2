#include "runtime/feeds.h"

#include "core/cell.h"
#include "runtime/capture.h"
#include "runtime/draws.h"
#include "runtime/opaque.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using Run = FunctionRef<Tensors(std::span<const Tensor>)>;
using Inputs = SmallVector<Tensor, 32>;

Tensors run_captured(const Feeds& feeds, Leaves leaves, Inputs& inputs, Run run, Capture& capture) {
  size_t assigned = 0;
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.closed_over) capture.note_use(*use.closed_over);
    if (use.input) inputs[*use.input] = read_variable(use.in(leaves));
    if (use.assigned) ++assigned;
    if (use.differentiated) capture.note_differentiated(use.in(leaves));
  }
  for (const size_t input : feeds.differentiated) capture.note_differentiated(inputs[input]);
  Tensors outputs = run(inputs);
  size_t next = outputs.size() - assigned;
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.assigned) capture.assign(use.in(leaves), outputs[next++]);
  }
  outputs.resize(outputs.size() - assigned);
  return outputs;
}

Tensors run_for_real(const Feeds& feeds, Leaves leaves, Inputs& inputs, Run run) {
  SmallVector<Cell*, 32> reads;
  SmallVector<Cell*, 32> writes;
  for (const Feeds::VariableUse& use : feeds.variables) {
    Cell& cell = real_cell(use.in(leaves));
    if (use.input) reads.push_back(&cell);
    if (use.assigned) writes.push_back(&cell);
    if (use.input || use.assigned) Enclosure::note(use.assigned ? Use::Assign : Use::Read, cell.id);
  }
  Tensors values;
  Transaction transaction(reads, writes, values);
  Tensor* value = values.begin();
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.input) inputs[*use.input] = announce_read(use.in(leaves), std::move(*value++));
  }

  const auto check = [&](Use use, uint64_t id, std::string_view by) {
    feeds.check_use(leaves, inputs, use, id, by);
  };
  const Enclosure::Listener listener = check;
  const Enclosure enclosure(&listener);
  Tensors outputs = run(inputs);
  const std::span<Tensor> assigned = std::span(outputs).last(writes.size());
  transaction.commit(assigned);
  auto before = assigned.begin();
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.assigned) Journal::note(use.in(leaves), *before++);
  }
  outputs.resize(outputs.size() - writes.size());
  return outputs;
}

/// All but the variables.
Inputs plain_inputs(const Feeds& feeds, Leaves leaves, bool takes_draws) {
  Inputs inputs;
  inputs.resize(feeds.input_count);
  for (const auto& [input, leaf] : feeds.arguments) inputs[input] = *leaves[leaf].tensor();
  for (const auto& [input, value] : feeds.outside) inputs[input] = value;
  for (const auto& [input, generator, count] : feeds.draws)
    std::tie(inputs[input], inputs[input + 1]) = reserve_draws(generator, takes_draws ? count : 0);
  return inputs;
}

}  // namespace

const Variable& Feeds::VariableUse::in(Leaves arguments) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a use has one or both.
  return leaf ? *arguments[*leaf].variable() : *closed_over;
}

Tensors Feeds::peek(Leaves leaves) const {
  Inputs inputs = plain_inputs(*this, leaves, /*takes_draws=*/false);
  for (const VariableUse& use : variables) {
    if (use.input) inputs[*use.input] = read_variable(use.in(leaves));
  }
  return {inputs.begin(), inputs.end()};
}

void Feeds::check_use(Leaves leaves, std::span<const Tensor> inputs, Use use, uint64_t id,
                      std::string_view by) const {
  using compiler::GraphCaptureError;
  const auto is_it = [&](size_t input) {
    return input < inputs.size() && id_of(inputs[input]) == id;
  };
  bool needs_gradient = std::ranges::any_of(differentiated, is_it);
  for (const VariableUse& own : variables) {
    const Cell& cell = cell_of(own.in(leaves));
    if (cell.id != id || cell.is_token) continue;
    needs_gradient = own.differentiated;
    if (own.assigned && use != Use::Compute) {
      fail<GraphCaptureError>(
          "{} touches a variable ({}) that the call around it assigns. Pass its value as an "
          "argument, and return the new one",
          by, cell.type);
    }
    if (own.input && use == Use::Assign) {
      fail<GraphCaptureError>(
          "{} assigns a variable ({}) that the call around it reads. Return the new value", by,
          cell.type);
    }
  }
  if (needs_gradient && use == Use::Compute) raise_closed_over(by);
  for (const Draws& own : draws) {
    if (use == Use::Draw && id_of(own.generator) == id)
      fail<GraphCaptureError>(
          "{} draws from the same generator as the call around it. Give it another", by);
  }
}

Tensors Feeds::feed(Leaves leaves, Run run) const {
  Inputs inputs = plain_inputs(*this, leaves, /*takes_draws=*/true);
  for (const uint64_t id : hidden) Capture::note_hidden_use(id);
  if (variables.empty() && draws.empty() && differentiated.empty()) return run(inputs);
  Capture* capture = current_capture();
  return capture ? run_captured(*this, leaves, inputs, run, *capture)
                 : run_for_real(*this, leaves, inputs, run);
}

}  // namespace gradfuse::detail
