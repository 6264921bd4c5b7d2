#include "runtime/feeds.h"

#include "core/cell.h"
#include "runtime/capture.h"
#include "runtime/draws.h"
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
  }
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
    if (use.input) reads.push_back(&real_cell(use.in(leaves)));
    if (use.assigned) writes.push_back(&real_cell(use.in(leaves)));
  }
  Tensors values;
  Transaction transaction(reads, writes, values);
  Tensor* value = values.begin();
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.input) inputs[*use.input] = announce_read(use.in(leaves), std::move(*value++));
  }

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

}  // namespace

const Variable& Feeds::VariableUse::in(Leaves arguments) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a use has one or both.
  return leaf ? *arguments[*leaf].variable() : *closed_over;
}

Tensors Feeds::feed(Leaves leaves, Run run) const {
  Inputs inputs;
  inputs.resize(input_count);
  for (const auto& [input, leaf] : arguments) inputs[input] = *leaves[leaf].tensor();
  for (const auto& [input, value] : outside) inputs[input] = value;
  for (const auto& [input, generator, count] : draws) {
    std::tie(inputs[input], inputs[input + 1]) = reserve_draws(generator, count);
  }
  if (variables.empty()) return run(inputs);
  Capture* capture = current_capture();
  return capture ? run_captured(*this, leaves, inputs, run, *capture)
                 : run_for_real(*this, leaves, inputs, run);
}

}  // namespace gradfuse::detail
