#include "autodiff/rules/fused_rules.h"

#include <algorithm>

#include "autodiff/rules/rules.h"
#include "autodiff/sweep.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/size_classes.h"

namespace gradfuse::detail {
namespace {

/// No elementwise primitive has more operands than `where`.
constexpr size_t most_operands = 3;

/// The positions of the kernel's possible inputs: the node's gradient, its result, its operands,
/// and the gradient that each operand has accumulated so far.
enum Slot : uint8_t {
  Gradient,
  Result,
  Operands,
  Totals = Operands + most_operands,
  Slots = Totals + most_operands
};

/// For each operand, the position of the total that its gradient is added to, or -1 if it is not
/// active. Operands that are the same node, as in `x * x`, share the total of the first.
using Targets = std::array<int, most_operands>;

RegionPointer make_region(Prim prim, const Targets& targets, std::span<const Tensor* const> given,
                          const SizeClasses::Symbols& symbols) {
  Capture capture({.name = fmt::format("the derivative of {}", info(prim).name)});
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): names are literals.
  const OriginScope origin({info(prim).name.data(), {}, true});
  std::array<Tensor, Slots> in;
  for (size_t slot = 0; slot < Slots; ++slot) {
    if (given[slot]) in[slot] = capture.add_input(symbols(type_of(*given[slot])));
  }
  RuleInput input{
      in[Gradient], {&in[Operands], &in[Totals]}, in[Result], type_of(in[Gradient]), {}};
  for (; input.position < most_operands; ++input.position) {
    if (const int target = targets[input.position]; target >= 0)
      accumulate(in[Totals + static_cast<size_t>(target)],
                 find_rule(prim, input.position)->gradient(input));
  }
  return capture.finish_closed(those_defined(std::span(in).subspan(Totals)), symbols.all,
                               eager_backend());
}

}  // namespace

bool pull_back_fused(const Graph& graph, NodeId id, const std::vector<Tensor>& values,
                     const std::vector<bool>& active, std::vector<Tensor>& gradients) {
  const Prim prim = graph[id].prim;
  if (info(prim).kind != PrimKind::Elementwise || current_capture()) return false;
  const NodeIds operands = graph[id].operands;
  Targets targets = {-1, -1, -1};
  std::array<const Tensor*, Slots> given = {&gradients[id]};
  Rule all;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Rule* rule = active[operands[i]] ? find_rule(prim, i) : nullptr;
    if (!rule) continue;
    all.needs |= rule->needs;
    targets[i] = static_cast<int>(std::ranges::find(operands, operands[i]) - operands.begin());
    if (std::cmp_equal(targets[i], i) && gradients[operands[i]].defined())
      given[Totals + i] = &gradients[operands[i]];
  }
  // A rule that reads no values mostly passes the gradient on as it is, so a kernel would gain
  // nothing.
  if (all.needs == Nothing) return false;
  if (all.needs_result()) given[Result] = &values[id];
  for (size_t i = 0; i < operands.size(); ++i) {
    if (all.needs_operand(i)) given[Operands + i] = &values[operands[i]];
  }

  SizeClasses classes(reinterpret_cast<intptr_t>(&make_region));
  SmallVector<Tensor, Slots> inputs;
  auto form = static_cast<int64_t>(prim);
  for (const int target : targets) form = form * 4 + target + 1;
  for (const Tensor* tensor : given) {
    form = form * 2 + (tensor ? 1 : 0);
    if (tensor) inputs.push_back(*tensor);
  }
  bool followed = false;
  for_each_recorder([&](const Recorder& recorder) {
    for (const Tensor& input : inputs) followed = followed || recorder.follows(input);
  });
  if (followed) return false;
  classes.add_setting(form);
  // One type is enough for the key: all the inputs have it, except that the condition of a `where`
  // is bool.
  classes.add_type(type_of(inputs[0]));

  const RegionPointer region = classes.find_or_make([&](const SizeClasses::Symbols& symbols) {
    return make_region(prim, targets, given, symbols);
  });
  Tensors totals = call(region, inputs, Shape(classes.values().begin(), classes.values().end()));
  Tensor* total = totals.begin();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (std::cmp_equal(targets[i], i)) gradients[operands[i]] = std::move(*total++);
  }
  return true;
}

}  // namespace gradfuse::detail
