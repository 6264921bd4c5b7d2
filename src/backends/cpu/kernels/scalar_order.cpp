#include "backends/cpu/kernels/scalar_order.h"

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/lower/strip_loop.h"
#include "codegen/scalars/scalar_kernel.h"

namespace gradfuse::detail::cpu {
namespace {

/// Each part loads and stores the values that it shares with the others, so much smaller parts run
/// slower. Much larger ones take longer to compile for each instruction.
constexpr int most_cost_of_part = 600;

PortLayout layout_of_port(const ScalarProgram::Port& port, const Read& read) {
  PortLayout layout{read.source, {port.shape, read.view.strides, read.view.offset}, 0};
  const auto axis = static_cast<size_t>(port.axis);
  if (port.axis != uncut) layout.example_stride = read.view.strides[axis] * port.shape[axis];
  return layout;
}

struct PlacedStep {
  Dim offset;
  StepId step;
};

/// Cuts elements into runs of at most `longest` neighbours.
std::vector<std::vector<PlacedStep>> runs_of(std::vector<PlacedStep> elements, int longest) {
  std::ranges::sort(elements, {}, [](const PlacedStep& element) {
    return std::pair(hint(element.offset), element.step);
  });
  std::vector<std::vector<PlacedStep>> runs;
  for (const PlacedStep& element : elements) {
    if (runs.empty() || std::ssize(runs.back()) == longest ||
        !same(runs.back().back().offset + 1, element.offset))
      runs.emplace_back();
    runs.back().push_back(element);
  }
  return runs;
}

ScalarTask task_for(ScalarTask::Kind kind, std::span<const PlacedStep> run, size_t output = 0) {
  ScalarTask task{kind, {}, output, run[0].offset};
  for (const PlacedStep& element : run) task.steps.push_back(element.step);
  return task;
}

/// Orders the steps depth first from each result, so that few values are alive at a time.
class StepOrderer {
 public:
  explicit StepOrderer(ScalarOrder& order)
      : order_(order), steps_(order.scalars.steps), is_done_(steps_.size()) {
    const std::vector<bool> live = order.scalars.live_steps();
    std::map<std::tuple<uint32_t, uint32_t, int64_t>, std::vector<PlacedStep>> loads;
    for (StepId id = 0; id < steps_.size(); ++id) {
      const ScalarStep& step = steps_[id];
      const bool fetches = step.kind == ScalarStep::Kind::Fetch;
      if (live[id] && (fetches || step.kind == ScalarStep::Kind::Load) && !order.is_repeated(id))
        loads[{step.input, step.axis, fetches ? int64_t{step.operands[0]} : -1}].push_back(
            {order.inputs[step.input].offset_of(step.position), id});
    }
    for (const auto& [source, elements] : loads) {
      for (const std::vector<PlacedStep>& run : runs_of(elements, order.lanes)) {
        for (const PlacedStep& element : run)
          loads_.emplace(element.step, task_for(ScalarTask::Kind::Load, run));
      }
    }
  }

  void run() {
    for (StepId id = 0; id < steps_.size(); ++id) {
      if (steps_[id].prim == Prim::CheckIndex) need(id);
    }
    for (size_t output = 0; output < order_.outputs.size(); ++output) {
      const PortLayout& layout = order_.outputs[output];
      std::vector<PlacedStep> elements;
      for (const StepId id : order_.scalars.results[output])
        elements.push_back({layout.offset_of(std::ssize(elements)), id});
      for (const std::vector<PlacedStep>& run :
           runs_of(elements, is(layout.example_stride, 1) ? 1 : order_.lanes)) {
        for (const PlacedStep& element : run) need(element.step);
        add(task_for(ScalarTask::Kind::Store, run, output), order_.lanes * 3);
      }
    }
  }

 private:
  void need(StepId wanted) {
    for (std::vector<StepId> open = {wanted}; !open.empty();) {
      const StepId id = open.back();
      const auto& operands = steps_[id].operands;
      // The last operand of a multiply-add is the sum so far, whose terms should come first.
      const auto missing = std::find_if(std::reverse_iterator(operands.end()),
                                        std::reverse_iterator(operands.begin()),
                                        [&](StepId x) { return !is_done_[x]; });
      if (!is_done_[id] && missing.base() != operands.begin()) {
        open.push_back(*missing);
        continue;
      }
      open.pop_back();
      if (is_done_[id]) continue;
      is_done_[id] = true;
      if (const auto load = loads_.find(id); load != loads_.end()) {
        for (const StepId other : load->second.steps) is_done_[other] = true;
        add(load->second, order_.lanes * 3);
      } else if (!order_.is_repeated(id)) {
        add({ScalarTask::Kind::Compute, {id}}, cost_of(steps_[id]));
      }
    }
  }

  void add(ScalarTask task, int cost) {
    if (cost_ + cost > most_cost_of_part) {
      order_.parts.emplace_back();
      cost_ = 0;
    }
    cost_ += cost;
    order_.parts.back().push_back(std::move(task));
  }

  ScalarOrder& order_;
  const std::vector<ScalarStep>& steps_;
  std::vector<bool> is_done_;
  std::map<StepId, ScalarTask> loads_;
  int cost_ = 0;
};

}  // namespace

Dim PortLayout::offset_of(int64_t position) const {
  Dim offset = part.offset;
  for (size_t axis = part.sizes.size(); axis-- > 0; position /= hint(part.sizes[axis]))
    offset += part.strides[axis] * (position % hint(part.sizes[axis]));
  return offset;
}

ScalarOrder::ScalarOrder(const Op& op, const Target& target)
    : scalars(op.scalars->program()), lanes(lanes_for(scalars, target)), parts(1) {
  for (const ScalarProgram::Port& port : scalars.inputs)
    inputs.push_back(layout_of_port(port, op.reads[port.position]));
  for (const ScalarProgram::Port& port : scalars.outputs)
    outputs.push_back(layout_of_port(port, op.reads[inputs.size() + port.position]));
  StepOrderer(*this).run();
}

bool ScalarOrder::is_repeated(StepId id) const {
  const ScalarStep& step = scalars.steps[id];
  if (step.kind != ScalarStep::Kind::Load) return step.kind < ScalarStep::Kind::Load;
  return is(inputs[step.input].example_stride, 0) || is(inputs[step.input].example_stride, 1);
}

int lanes_for(const ScalarProgram& scalars, const Target& target) {
  const auto wide = std::ranges::count_if(
      scalars.steps, [](const ScalarStep& step) { return itemsize(step.dtype) == 8; });
  const int most = target.vector_bytes / (2 * wide > std::ssize(scalars.steps) ? 8 : 4);
  if (scalars.examples.is_symbolic() || hint(scalars.examples) >= most) return most;
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(hint(scalars.examples))));
}

int cost_of(const ScalarStep& step) {
  return step.kind == ScalarStep::Kind::Map ? info(step.prim).cost : 1;
}

}  // namespace gradfuse::detail::cpu
