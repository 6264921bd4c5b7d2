#include "backends/cpu/run/loaded_plan.h"

#include <set>

#include "codegen/cache/code_cache.h"

namespace gradfuse::detail::cpu {
namespace {

LoadedFunctions load_kernels(const Plan& plan) {
  std::vector<const loop::Function*> functions;
  for (const Step& step : plan.steps) {
    const auto* kernel = std::get_if<KernelLaunch>(&step.work);
    if (!kernel) continue;
    functions.push_back(&kernel->function);
    for (const loop::Function& routine : kernel->routines) functions.push_back(&routine);
  }
  return load_functions(functions);
}

/// The executable of the region that a step calls without inlining it. Null for any other step.
const Executable* executable_of(const Nested& work) {
  const auto* call = std::get_if<ClosedCall>(&work);
  return call && call->callee->is_never_inlined() ? &call->callee->executable() : nullptr;
}

}  // namespace

LoadedPlan::LoadedPlan(const Plan& plan)
    : options_(plan.options),
      sizes_(plan.symbols),
      symbol_count_(plan.symbols.size()),
      input_count_(plan.input_count),
      overwriting_(plan.overwriting),
      summaries_(plan.summaries) {
  LoadedFunctions loaded = load_kernels(plan);
  code_ = std::move(loaded.code);
  compiled_ = loaded.compiled;
  for (const TensorType& output : plan.outputs) {
    outputs_.push_back({output.dtype, size_arguments_.size(), output.rank()});
    for (const Dim& size : output.shape) size_arguments_.push_back(sizes_.slot(size));
  }
  for (const Dim& bytes : plan.blocks) block_bytes_.push_back(sizes_.slot(bytes));
  needs_arena_ = !block_bytes_.empty();
  place_count_ = static_cast<uint32_t>(input_count_ + outputs_.size() + block_bytes_.size());
  std::span<const std::shared_ptr<const MachineCode>> code = code_;
  size_t runners = 0;
  for (const Step& step : plan.steps) {
    steps_.push_back(load_step(step, code));
    const auto* kernel = std::get_if<KernelLaunch>(&step.work);
    if (kernel)
      code = code.subspan(1 + kernel->routines.size());
    else
      steps_.back().runner = runners++;
    needs_arena_ = needs_arena_ || !kernel || !is(kernel->scratch_bytes, 0);
  }
  counted_.add(sizeof *this + (needs_arena_ ? 0 : sizeof(Frame)));
  counted_.add_elements(outputs_, block_bytes_, steps_, pointer_arguments_, size_arguments_,
                        summaries_, code_);
}

LoadedPlan::~LoadedPlan() { delete spare_frame_; }

LoadedPlan::LoadedStep LoadedPlan::load_step(
    const Step& step, std::span<const std::shared_ptr<const MachineCode>> code) {
  LoadedStep loaded{.first_pointer = static_cast<uint32_t>(pointer_arguments_.size()),
                    .first_size = static_cast<uint32_t>(size_arguments_.size()),
                    .is_invariant = step.is_invariant,
                    .kernel = step.kernel,
                    .first_summary = step.first_summary};
  for (const Dim& size : step.sizes) size_arguments_.push_back(sizes_.slot(size));
  for (const auto& [kind, id] : step.pointers) {
    // A check's pointer is set for each launch.
    uint32_t address = 0;
    if (kind == PointerArgument::Kind::Memory) {
      address = id;
      if (address < input_count_ + outputs_.size())
        passed_pointers_.push_back(static_cast<uint32_t>(pointer_arguments_.size()));
    } else if (kind == PointerArgument::Kind::Routine) {
      address = place_count_ + static_cast<uint32_t>(fixed_addresses_.size());
      fixed_addresses_.push_back(code[1 + id]->address());
    }
    pointer_arguments_.push_back(address);
  }
  if (const auto* kernel = std::get_if<KernelLaunch>(&step.work)) {
    loaded.function = reinterpret_cast<KernelFunction*>(code[0]->address());
    loaded.tasks = sizes_.slot(kernel->tasks);
    loaded.phases = sizes_.slot(kernel->phases);
    loaded.copies_input = kernel->copies_input;
    loaded.work = sizes_.slot(kernel->work);
    loaded.scratch_bytes = sizes_.slot(kernel->scratch_bytes);
    for (const Check& check : kernel->checks)
      loaded.checks.emplace_back(check, sizes_.slot(check.bound));
    return loaded;
  }
  const auto nested = std::make_shared<NestedStep>();
  nested->work = std::get<Nested>(step.work);
  for (const Plan& body : step.bodies) nested->bodies.emplace_back(body);
  loaded.work = sizes_.slot(0);
  loaded.nested = nested;
  return loaded;
}

void LoadedPlan::run(std::span<const Tensor> inputs, std::span<const int64_t> symbols,
                     Tensors& outputs, const Watch* watch, Donations donations) const {
  if (needs_arena_ && !options_.keeps_buffers) {
    Frame frame(*this, symbols.data());
    frame.allocate();
    run_in(frame, inputs, outputs, watch, donations);
    return;
  }
  std::unique_ptr<Frame> frame(spare_frame_.exchange(nullptr));
  if (!frame || !frame->serves(symbols)) {
    frame = std::make_unique<Frame>(*this, symbols.data());
    frame->allocate();
  }
  run_in(*frame, inputs, outputs, watch, donations);
  delete spare_frame_.exchange(frame.release());
}

void LoadedPlan::run_in(Frame& frame, std::span<const Tensor> inputs, Tensors& outputs,
                        const Watch* watch, Donations donations) const {
  poll_stop();
  Watch own = watch ? *watch : Watch();
  const size_t earliest = donations.empty() ? 0 : frame.first_kernel_to_overwrite(donations);
  for (size_t i = 0; i < inputs.size(); ++i) frame.places()[i] = state_of(inputs[i]).elements.data;
  outputs.reserve(outputs.size() + outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const bool offered = !donations.empty() && donations[0].output == i;
    const bool overwrites =
        offered && overwriting_.allows(donations[0]) && overwriting_.first_writer(i) >= earliest;
    if (overwrites)
      own.first_overwriting = std::min(own.first_overwriting, overwriting_.first_writer(i));
    outputs.push_back(overwrites ? make_alias(inputs[donations[0].input])
                                 : allocate_tensor(outputs_[i].dtype, frame.shape_of(outputs_[i])));
    if (offered) donations = donations.subspan(1);
    frame.places()[input_count_ + i] = state_of(outputs.back()).elements.data;
  }
  frame.run(own);
}

CodeStats LoadedPlan::stats() const {
  CodeStats total{0, compiled_, largest_arena_};
  std::set<const Executable*> counted;
  for (const LoadedStep& step : steps_) {
    if (!step.nested) {
      ++total.kernels;
      continue;
    }
    for (const LoadedPlan& body : step.nested->bodies) total.include(body.stats());
    if (const Executable* callee = executable_of(step.nested->work)) {
      CodeStats own = callee->stats();
      // All calls of one region share its code.
      if (!counted.insert(callee).second) own.kernels_compiled = 0;
      total.include(own);
    }
  }
  return total;
}

}  // namespace gradfuse::detail::cpu
