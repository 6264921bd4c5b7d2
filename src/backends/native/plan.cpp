#include "backends/native/plan.h"

#include <algorithm>
#include <set>

#include "backends/native/code_cache.h"
#include "backends/native/flow.h"
#include "backends/native/memory_plan.h"
#include "backends/native/strips/search.h"
#include "backends/native/thread_pool.h"

namespace gradfuse::detail::native {
namespace {

std::vector<KernelCode> emit_kernels(const Program& program, const Schedule& schedule,
                                     const PlanOptions& options) {
  std::vector<KernelCode> kernels;
  for (const Kernel& kernel : schedule.kernels) {
    const KernelSource source{program, schedule.stored, kernel, *options.target};
    kernels.push_back(emit_kernel(source, options));
    if (!logs(LogTopic::Kernels)) continue;
    std::string text =
        fmt::format("kernel {} of {}: rows {}, columns {}, {} tasks", kernels.size(),
                    schedule.kernels.size(), kernel.rows, kernel.columns, kernels.back().tasks);
    for (const OpId id : kernel.ops) {
      text +=
          fmt::format("\n  {}{}", describe(program, id), schedule.stored[id] ? " (stored)" : "");
    }
    write_log(logs(LogTopic::Llvm) ? text + "\n" + to_string(kernels.back().function) : text);
  }
  return kernels;
}

LoadedFunctions load_kernels(const std::vector<KernelCode>& kernels) {
  std::vector<const loop::Function*> functions;
  for (const KernelCode& kernel : kernels) {
    if (!kernel.is_generated()) continue;
    functions.push_back(&kernel.function);
    for (const loop::Function& routine : kernel.routines) functions.push_back(&routine);
  }
  return load_functions(functions);
}

}  // namespace

int PlanOptions::usable_threads() const {
  return threads == 0 ? thread_count() : std::min(threads, thread_count());
}

Blueprint::Blueprint(const Graph& graph, const Inputs& inputs, const PlanOptions& options)
    : options(options),
      input_count(inputs.layouts.size()),
      program(lower(graph, inputs, *options.target)),
      schedule(fuse(program, options.choices)) {
  const Strips strips =
      find_strips(graph, program, schedule, options.target->caches, !options.is_for_strip);
  if (!strips.loops.empty()) {
    program = lower(graph, inputs, *options.target, &strips);
    schedule = fuse(program, options.choices);
  }
  memory = plan_memory(program, schedule, input_count);
}

Plan::Plan(const Blueprint& blueprint, const Shape& symbols)
    : options_(blueprint.options),
      sizes_(symbols),
      input_count_(blueprint.input_count),
      overwriting_(blueprint.program, blueprint.schedule, input_count_) {
  const Program& program = blueprint.program;
  const MemoryPlan& memory = blueprint.memory;
  const std::vector<KernelCode> kernels = emit_kernels(program, blueprint.schedule, options_);
  LoadedFunctions loaded = load_kernels(kernels);
  code_ = std::move(loaded.code);
  compiled_ = loaded.compiled;

  for (const ProgramOutput& output : program.outputs) {
    outputs_.push_back({output.type.dtype, size_arguments_.size(), output.type.rank()});
    for (const Dim& size : output.type.shape) size_arguments_.push_back(sizes_.slot(size));
  }
  for (const Dim& bytes : memory.blocks) block_bytes_.push_back(sizes_.slot(bytes));
  needs_arena_ = !block_bytes_.empty();
  place_count_ = static_cast<uint32_t>(input_count_ + outputs_.size() + block_bytes_.size());
  std::span<const std::shared_ptr<const MachineCode>> code = code_;
  size_t flows = 0;
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (is(kernels[i].tasks, 0)) continue;
    add_step(program, kernels[i], memory.places, code);
    if (kernels[i].is_generated()) code = code.subspan(1 + kernels[i].routines.size());

    const Kernel& kernel = blueprint.schedule.kernels[i];
    Step& step = steps_.back();
    step.kernel = i;
    step.is_invariant = kernel.is_invariant(program);
    step.first_summary = summaries_.size();
    if (step.flow) {
      step.flow_number = flows++;
      std::ranges::move(step.flow->summaries(), std::back_inserter(summaries_));
    }
    step.has_parts = summaries_.size() > step.first_summary;
    if (!step.has_parts) summaries_.push_back(summarize(program, blueprint.schedule, kernel));
  }
  counted_.add(sizeof *this + (needs_arena_ ? 0 : sizeof(Frame)));
  counted_.add_elements(outputs_, block_bytes_, steps_, pointer_arguments_, size_arguments_,
                        summaries_, code_);
}

Plan::~Plan() { delete spare_frame_; }

void Plan::add_step(const Program& program, const KernelCode& kernel,
                    std::span<const uint32_t> places,
                    std::span<const std::shared_ptr<const MachineCode>> code) {
  Step step{kernel.is_generated() ? reinterpret_cast<KernelFunction*>(code[0]->address()) : nullptr,
            sizes_.slot(kernel.tasks),
            sizes_.slot(kernel.work),
            sizes_.slot(kernel.scratch_bytes),
            static_cast<uint32_t>(pointer_arguments_.size()),
            static_cast<uint32_t>(size_arguments_.size())};
  for (const Dim& size : kernel.sizes) size_arguments_.push_back(sizes_.slot(size));
  for (const auto& [kind, id] : kernel.pointers) {
    const auto position = static_cast<uint32_t>(pointer_arguments_.size());
    uint32_t address = 0;
    if (kind == PointerArgument::Kind::Memory) {
      address = places[id];
      if (address < input_count_ + outputs_.size()) passed_pointers_.push_back(position);
    } else if (kind == PointerArgument::Kind::Routine) {
      address = place_count_ + static_cast<uint32_t>(fixed_addresses_.size());
      fixed_addresses_.push_back(code[1 + id]->address());
    } else {
      const Op& check = program.ops[id];
      step.checks.push_back({position, sizes_.slot(check.size), check.role, check.origin});
    }
    pointer_arguments_.push_back(address);
  }
  step.flow = kernel.flow;
  needs_arena_ = needs_arena_ || step.flow || !is(kernel.scratch_bytes, 0);
  steps_.push_back(std::move(step));
}

void Plan::run(std::span<const Tensor> inputs, std::span<const int64_t> symbols, Tensors& outputs,
               const Watch* watch, Handovers handovers) const {
  if (needs_arena_ && !options_.keeps_buffers) {
    Frame frame(*this, symbols);
    frame.allocate();
    run_in(frame, inputs, outputs, watch, handovers);
    return;
  }
  std::unique_ptr<Frame> frame(spare_frame_.exchange(nullptr));
  if (!frame || !frame->serves(symbols)) {
    frame = std::make_unique<Frame>(*this, symbols);
    frame->allocate();
  }
  run_in(*frame, inputs, outputs, watch, handovers);
  delete spare_frame_.exchange(frame.release());
}

void Plan::run_in(Frame& frame, std::span<const Tensor> inputs, Tensors& outputs,
                  const Watch* watch, Handovers handovers) const {
  poll_stop();
  Watch own = watch ? *watch : Watch();
  const size_t earliest = handovers.empty() ? 0 : frame.first_kernel_to_overwrite(handovers);
  for (size_t i = 0; i < inputs.size(); ++i) frame.input(i) = state_of(inputs[i]).elements.data;
  outputs.reserve(outputs.size() + outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const bool offered = !handovers.empty() && handovers[0].output == i;
    const bool overwrites =
        offered && overwriting_.allows(handovers[0]) && overwriting_.first_writer(i) >= earliest;
    if (overwrites)
      own.first_overwriting = std::min(own.first_overwriting, overwriting_.first_writer(i));
    outputs.push_back(overwrites ? make_alias(inputs[handovers[0].input])
                                 : allocate_tensor(outputs_[i].dtype, frame.shape_of(outputs_[i])));
    if (offered) handovers = handovers.subspan(1);
    frame.output(i) = state_of(outputs.back()).elements.data;
  }
  frame.run(own);
}

CodeStats Plan::stats() const {
  CodeStats total{0, compiled_, largest_arena_};
  std::set<const void*> counted;
  for (const Step& step : steps_) {
    CodeStats own = step.flow ? step.flow->stats() : CodeStats{1};
    if (step.flow && !counted.insert(step.flow->identity()).second) own.kernels_compiled = 0;
    total.include(own);
  }
  return total;
}

}  // namespace gradfuse::detail::native
