#include "runtime/capture/feeds.h"

#include "core/cell.h"
#include "core/gpu/placement.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/operation.h"
#include "runtime/dispatch/values.h"
#include "runtime/draws.h"
#include "runtime/opaque/opaque.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using Run = FunctionRef<Tensors(std::span<const Tensor>, Donations)>;
using InputList = SmallVector<Tensor, 32>;

Tensors run_captured(const Feeds& feeds, Leaves leaves, InputList& inputs, Run run,
                     Capture& capture) {
  size_t assigned = 0;
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.closed_over) capture.note_use(*use.closed_over);
    if (use.input) inputs[*use.input] = read_variable(use.in(leaves));
    if (use.assigned) ++assigned;
    if (use.differentiated) capture.note_differentiated(use.in(leaves));
  }
  for (const size_t input : feeds.differentiated) capture.note_differentiated(inputs[input]);
  Tensors outputs = run(inputs, {});
  size_t next = outputs.size() - assigned;
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.assigned) capture.assign(use.in(leaves), outputs[next++]);
  }
  outputs.resize(outputs.size() - assigned);
  return outputs;
}

/// Donating a variable's memory takes a lock and makes its readers wait, which is not worth it for
/// a small value.
constexpr size_t least_bytes_in_place = size_t{64} << 10;

/// Whether nothing would keep the inputs of a call, or need them again afterwards.
bool may_update_in_place(const Region& region, Device device) {
  const ContextBase& context = this_context();
  return !has_recorders() && !UndoLog::is_open() && context.observers.size() == 0 &&
         !context.sink && !context.allocator && region.executable(device).takes_donations();
}

SmallVector<Donation, 32> donate(const Feeds& feeds, std::span<Cell* const> writes,
                                 const InputList& inputs, const Region& region,
                                 Transaction& transaction) {
  SmallVector<Donation, 32> donations;
  size_t next = 0;
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (!use.assigned) continue;
    const size_t output = region.graph().outputs.size() - writes.size() + next;
    Cell& cell = *writes[next++];
    if (!use.input || static_cast<size_t>(hint(cell.type.numel())) * itemsize(cell.type.dtype) <
                          least_bytes_in_place)
      continue;
    if (donations.empty() && !may_update_in_place(region, device_for(inputs))) break;
    if (transaction.take_over(cell, inputs[*use.input])) donations.push_back({*use.input, output});
  }
  return donations;
}

/// Runs a call on real tensors, with its variables in one transaction. `region` is set if `run`
/// only calls that region, which allows variables to be updated in place.
Tensors run_for_real(const Feeds& feeds, Leaves leaves, InputList& inputs, Run run,
                     const Region* region) {
  SmallVector<Cell*, 32> reads;
  SmallVector<Cell*, 32> writes;
  for (const Feeds::VariableUse& use : feeds.variables) {
    Cell& cell = real_cell(use.in(leaves));
    if (use.input) reads.push_back(&cell);
    if (use.assigned) writes.push_back(&cell);
    if (use.input || use.assigned) UseScope::note(use.assigned ? Use::Assign : Use::Read, cell.id);
    UndoLog::touch(use.in(leaves));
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
  const UseScope::Listener listener = check;
  const UseScope use_scope(&listener);
  Tensors outputs =
      region ? run(inputs, donate(feeds, writes, inputs, *region, transaction)) : run(inputs, {});
  const std::span<Tensor> assigned = std::span(outputs).last(writes.size());
  transaction.commit(assigned);
  auto before = assigned.begin();
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.assigned) UndoLog::note(use.in(leaves), *before++);
  }
  outputs.resize(outputs.size() - writes.size());
  return outputs;
}

/// The inputs of one call, with those of the variables left undefined.
InputList plain_inputs(const Feeds& feeds, Leaves leaves, bool takes_draws) {
  InputList inputs;
  inputs.resize(feeds.input_count);
  for (const auto& [input, leaf] : feeds.arguments) inputs[input] = *leaves[leaf].tensor();
  for (const auto& [input, value] : feeds.outside) inputs[input] = value;
  for (const auto& [input, generator, count] : feeds.draws)
    std::tie(inputs[input], inputs[input + 1]) = reserve_draws(generator, takes_draws ? count : 0);
  return inputs;
}

Tensors feed_to(const Feeds& feeds, Leaves leaves, Run run, const Region* region) {
  InputList inputs = plain_inputs(feeds, leaves, /*takes_draws=*/true);
  for (const uint64_t id : feeds.hidden) Capture::note_hidden_use(id);
  if (feeds.variables.empty() && feeds.draws.empty() && feeds.differentiated.empty())
    return run(inputs, {});
  Capture* capture = current_capture();
  return capture ? run_captured(feeds, leaves, inputs, run, *capture)
                 : run_for_real(feeds, leaves, inputs, run, region);
}

/// Calls `region` from inside another capture. A guard there may have shown two different symbols
/// to be equal, so each input is first reshaped to the exact shape that the region declares.
Tensors call_with_declared_shapes(const RegionPointer& region, std::span<const Tensor> inputs,
                                  const Shape& sizes) {
  const Graph& graph = region->graph();
  const Substitution bound(graph.symbols, sizes);
  Tensors declared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    declared.push_back(with_shape(inputs[i], bound(graph[graph.inputs()[i]].type().shape)));
  }
  return call(region, declared, sizes);
}

/// The tensors that a function closes over are not checked, since they include the library's
/// tables.
void require_one_device(const Feeds& feeds, Leaves leaves, const Region& region) {
  DeviceCheck check;
  for (const auto& [input, leaf] : feeds.arguments) check.add(*leaves[leaf].tensor());
  for (const Feeds::VariableUse& use : feeds.variables) {
    if (use.input || use.assigned) check.add(cell_of(use.in(leaves)).type);
  }
  for (const auto& [input, value] : feeds.outside) {
    if (value.device().is_cuda()) check.add(value);
  }
  try {
    check.require_one();
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", region.name(), error.what()));
  }
}

}  // namespace

const Variable& Feeds::VariableUse::in(Leaves arguments) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a use has one or both.
  return leaf ? *arguments[*leaf].variable() : *closed_over;
}

std::vector<size_t> Feeds::steady_inputs() const {
  std::vector<size_t> steady;
  for (const VariableUse& use : variables) {
    if (use.input && !use.assigned) steady.push_back(*use.input);
  }
  for (const auto& [input, value] : outside) {
    if (!is_tracer(value) && !is_meta(value) && !may_change(value)) steady.push_back(input);
  }
  return steady;
}

Tensors Feeds::peek(Leaves leaves) const {
  InputList inputs = plain_inputs(*this, leaves, /*takes_draws=*/false);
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

Tensors Feeds::feed(Leaves leaves, FunctionRef<Tensors(std::span<const Tensor>)> run) const {
  return feed_to(
      *this, leaves, [&](std::span<const Tensor> inputs, Donations) { return run(inputs); },
      nullptr);
}

Tensors Feeds::call(Leaves leaves, const RegionPointer& region, const Shape& sizes) const {
  if (may_use_gpus() && !current_capture()) require_one_device(*this, leaves, *region);
  const auto run = [&](std::span<const Tensor> inputs, Donations donations) {
    return current_capture() ? call_with_declared_shapes(region, inputs, sizes)
                             : detail::call(region, inputs, sizes, donations);
  };
  return feed_to(*this, leaves, run, region.get());
}

}  // namespace gradfuse::detail
