#include "onnx/reading/ordering.h"

#include <ranges>
#include <set>
#include <unordered_map>

namespace gradfuse::detail::importer {

std::optional<std::string> sort_steps(Block& block) {
  std::vector<Step>& steps = block.steps;
  std::unordered_map<Slot, size_t> makers;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Slot slot : steps[i].outputs) makers[slot] = i;
  }
  makers.erase(no_slot);
  enum class State : uint8_t { New, Open, Done };
  std::vector<State> states(steps.size());
  std::vector<Step> sorted;
  // The open steps, each with the number of its operands that have been visited.
  std::vector<std::pair<size_t, size_t>> path;
  const auto open = [&](size_t step) {
    if (states[step] != State::New) return;
    states[step] = State::Open;
    path.emplace_back(step, 0);
  };
  for (size_t first = 0; first < steps.size(); ++first) {
    for (open(first); !path.empty();) {
      const size_t position = path.back().first, next = path.back().second++;
      Step& step = steps[position];
      const size_t inputs = step.inputs.size();
      if (next == inputs + step.captures.size()) {
        states[position] = State::Done;
        sorted.push_back(std::move(step));
        path.pop_back();
        continue;
      }
      const auto maker =
          makers.find(next < inputs ? step.inputs[next] : step.captures[next - inputs]);
      if (maker == makers.end()) continue;
      if (states[maker->second] == State::Open) return step.name;
      open(maker->second);
    }
  }
  steps = std::move(sorted);
  return std::nullopt;
}

std::vector<Slot> trace_uses(Block& block) {
  std::set<Slot> own(block.inputs.begin(), block.inputs.end());
  for (const Step& step : block.steps) own.insert(step.outputs.begin(), step.outputs.end());
  std::set<Slot> used(block.outputs.begin(), block.outputs.end());
  for (Step& step : std::views::reverse(block.steps)) {
    for (const auto* slots : {&step.outputs, &step.inputs, &step.captures}) {
      for (const Slot slot : *slots) {
        if (used.insert(slot).second && own.contains(slot)) step.last_uses.push_back(slot);
      }
    }
  }
  std::vector<Slot> outside;
  std::ranges::set_difference(used, own, std::back_inserter(outside));
  return outside;
}

}  // namespace gradfuse::detail::importer
