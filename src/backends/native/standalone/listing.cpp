#include "backends/native/standalone/listing.h"

#include "backends/native/flow.h"
#include "backends/native/strips/strip_loop.h"

namespace gradfuse::detail::native {
namespace {

Listing::Step step_for(const KernelSource& source, const PlanOptions& options, Parts& parts) {
  const Op& first = source.program.ops[source.kernel.ops[0]];
  Listing::Step step{{}, source.kernel.is_invariant(source.program)};
  if (first.strips) {
    auto [arguments, inputs, symbols] = describe_strips(source);
    step.code = std::move(arguments);
    step.strips = first.strips;
    step.bodies.emplace_back(first.strips->body, inputs, symbols, source.target, parts);
  } else if (first.call) {
    step.code = arguments_of_call(source);
    step.callee = first.call->callee;
    const Control& control = *step.callee->control();
    for (const Graph& body : control.bodies)
      step.bodies.emplace_back(body, inputs_of(control, body), body.symbols, source.target, parts);
  } else {
    step.code = emit_kernel(source, options);
    if (step.code.is_generated()) step.part = parts.add(std::move(step.code.function));
  }
  return step;
}

}  // namespace

size_t Parts::add(loop::Function function) {
  const auto [entry, added] = functions_.try_emplace(serialize(function), parts_.size());
  if (added) parts_.emplace_back(std::move(function));
  return entry->second;
}

size_t Parts::add(const Tensor& constant) {
  const auto [entry, added] = constants_.try_emplace(id_of(constant), parts_.size());
  if (added) parts_.emplace_back(as_contiguous(constant));
  return entry->second;
}

Listing::Listing(const Graph& graph, const Inputs& inputs, Shape symbols, const Target& target,
                 Parts& parts)
    : symbols(std::move(symbols)) {
  const Blueprint plan(graph, inputs, PlanOptions{.target = &target}.within_strip());
  blocks = plan.memory.blocks;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Dim count = graph[id].type().numel();
    const auto is_count = [&](const Dim& known) { return same(known, count); };
    if (count.is_symbolic() && std::ranges::none_of(element_counts, is_count))
      element_counts.push_back(count);
  }
  for (const Kernel& kernel : plan.schedule.kernels) {
    Step step = step_for({plan.program, plan.schedule.stored, kernel, target}, plan.options, parts);
    if (is(step.code.tasks, 0)) continue;
    int64_t words = std::ssize(step.code.pointers) + std::ssize(step.code.sizes);
    for (auto& [kind, id] : step.code.pointers) {
      using enum PointerArgument::Kind;
      if (kind == Report) words += sizeof(CheckReport) / sizeof(int64_t);
      id = kind == Memory   ? plan.memory.places[id]
           : kind == Report ? static_cast<uint32_t>(plan.program.ops[id].role)
                            : static_cast<uint32_t>(parts.add(step.code.routines[id]));
    }
    for (const Listing& body : step.bodies) words = std::max(words, body.argument_words);
    argument_words = std::max(argument_words, words);
    steps.push_back(std::move(step));
  }
}

}  // namespace gradfuse::detail::native
