#include <algorithm>
#include <map>

#include "backends/gpu/lanes/lane.h"
#include "backends/gpu/lanes/suitability.h"

// Generates the kernel in which each thread takes one example through a whole graph. Loops and
// branches become those of the thread, which never waits for another.

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

using LaneTensors = std::vector<LaneTensor>;

Values registers_of(std::span<const LaneTensor> tensors) {
  Values all;
  for (const LaneTensor& tensor : tensors)
    all.insert(all.end(), tensor.registers.begin(), tensor.registers.end());
  return all;
}

/// The inverse, for tensors that have as many registers as `models`.
LaneTensors with_registers(std::span<const LaneTensor> models, const Values& all) {
  LaneTensors tensors;
  auto next = all.begin();
  for (const LaneTensor& model : models) {
    tensors.push_back(model.registers.empty()
                          ? model
                          : LaneTensor{model.type, {next, next + std::ssize(model.registers)}});
    next += std::ssize(model.registers);
  }
  return tensors;
}

class LaneRunner {
 public:
  explicit LaneRunner(Lane& lane) : lane_(lane), builder_(lane.builder()) {}

  /// The results may refer to `graph`.
  LaneTensors run(const Graph& graph, const LaneTensors& inputs) {
    const std::vector<int> uses = count_uses(graph);
    std::vector<LaneTensors> values(graph.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = {inputs[i]};
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      if (node.prim == Prim::Input) continue;
      if (node.prim == Prim::Result) {
        values[id] = {values[node.operands[0]][node.as<attr::Result>().position]};
        continue;
      }
      LaneTensors operands;
      for (const NodeId operand : node.operands) operands.push_back(values[operand][0]);
      values[id] = node.callee() ? call(control_of(node.as<attr::Call>()), operands)
                                 : compute_in_lane(lane_, graph, id, operands, uses[id] != 1);
    }
    LaneTensors outputs;
    for (const NodeId id : graph.outputs) outputs.push_back(values[id][0]);
    return outputs;
  }

 private:
  LaneTensors call(const Control& control, const LaneTensors& in) {
    if (control.is_loop()) return iterate(control, in);
    if (control.kind == Control::Kind::Cond) return branch(control, in);
    LaneTensors results;
    lane_.with_length(control.own_size, max(in[0].registers[0], Control::least_own_size), [&] {
      for (const LaneTensor& result : run(control.bodies[0], in)) {
        results.push_back(lane_.settled(result));
        if (!results.back().registers.empty()) results.back().element = {};
      }
    });
    return results;
  }

  LaneTensors branch(const Control& cond, const LaneTensors& in) {
    LaneTensors results;
    std::map<size_t, LaneMemory> large;
    for (const TensorType& type : output_types(cond.bodies[0])) {
      if (fits_registers(type)) {
        results.push_back({type, Values(static_cast<size_t>(hint(type.numel())),
                                        literal(builder_, false, type.dtype))});
      } else {
        results.push_back(
            lane_.in(large.emplace(results.size(), lane_.reserve(type)).first->second));
      }
    }
    Values state = registers_of(results);
    Value is_taken = in[0].registers[0];
    for (const Graph& body : cond.bodies) {
      state = builder_.when(std::exchange(is_taken, ~is_taken), state, [&] {
        const LaneTensors own = run(body, in);
        for (const auto& [position, memory] : large) lane_.store(own[position], memory);
        return registers_of(own);
      });
    }
    return with_registers(results, state);
  }

  LaneTensors iterate(const Control& loop, const LaneTensors& in) {
    const Graph& body = loop.bodies[0];
    const auto first = std::span(in).subspan(loop.constants, loop.carries);
    std::vector<ElementAt> sliced;
    for (size_t i = loop.constants + loop.carries; i < in.size(); ++i)
      sliced.push_back(lane_.addressable(in[i]));
    const std::vector<TensorType> types = output_types(body);
    const std::vector<LaneMemory> stacks =
        lane_.reserve_stacks(loop.length, std::span(types).subspan(loop.carries));
    const bool is_while = loop.kind == Control::Kind::While;
    const Value count = is_while ? select(first[0].registers[0], builder_.integer(INT64_MAX), 0)
                                 : lane_.size(loop.length);
    const Values last = builder_.fold(
        builder_.integer(0), count, builder_.integer(1), registers_of(first),
        [&](Value i, const Values& state) {
          const Value step = loop.reverse ? count - 1 - i : i;
          LaneTensors inputs(in.begin(), in.begin() + static_cast<ptrdiff_t>(loop.constants));
          std::ranges::move(with_registers(first, state), std::back_inserter(inputs));
          for (const ElementAt& whole : sliced) {
            LaneTensor slice{body[body.inputs()[inputs.size()]].type(), {}, in_slice(whole, step)};
            if (fits_registers(slice.type)) slice.registers = lane_.settled(slice).registers;
            inputs.push_back(std::move(slice));
          }
          const LaneTensors outputs = run(body, inputs);
          for (size_t j = 0; j < stacks.size(); ++j) {
            const LaneTensor& slice = outputs[loop.carries + j];
            lane_.store(slice, {slice.type, in_slice(stacks[j].address, step)});
          }
          if (is_while) builder_.go_on_if(i, outputs[0].registers[0]);
          return registers_of(std::span(outputs).first(loop.carries));
        });
    LaneTensors results = with_registers(first, last);
    for (const LaneMemory& stack : stacks) results.push_back(lane_.in(stack));
    return results;
  }

  Lane& lane_;
  LaunchBuilder& builder_;
};

}  // namespace

void emit_lanes(const KernelSource& source, const PerExample& function) {
  // Enough threads for the largest GPU. Each needs scratch memory, and further examples take turns.
  constexpr int64_t most_blocks = 4096;
  const Op& op = source.program.ops[source.kernel.ops[0]];
  const Graph& graph = function.graph;
  const size_t inputs = graph.inputs().size();
  const Dim examples =
      divide_exactly(product(op.reads[inputs].view.sizes), graph[graph.outputs[0]].type().numel())
          .value_or(0);
  // With a block for each warp, a few thousand examples already spread over the whole GPU.
  LaunchBuilder builder(source, warp_threads);
  Lane lane(builder);
  builder.for_each(examples, 1, [&](const Values& example, Value) {
    const auto operand = [&](size_t position, const TensorType& type) {
      const Scalar scalar = memory_scalar(type.dtype);
      Value start = builder.memory(op.reads[position].source);
      if (position >= inputs || function.mapped[position])
        start = offset(start, example[0] * hint(type.numel()), scalar);
      return LaneMemory{type, [=, &lane](const Values& index) {
                          return offset(start, lane.flat_position(type.shape, index), scalar);
                        }};
    };
    LaneTensors given;
    for (const TensorType& type : input_types(graph))
      given.push_back(lane.in(operand(given.size(), type), /*changes=*/false));
    for (size_t position = inputs; const LaneTensor& result : LaneRunner(lane).run(graph, given))
      lane.store(result, operand(position++, result.type));
  });
  builder.finish_launch().most_blocks = most_blocks;
  source.code.scratch_bytes_of_block = lane.reserved_bytes() * warp_threads;
}

}  // namespace gradfuse::detail::gpu
