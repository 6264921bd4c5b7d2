#include "backends/native/plan.h"

#include <algorithm>

#include "backends/native/code_cache.h"
#include "backends/native/memory_plan.h"
#include "backends/native/thread_pool.h"

namespace gradfuse::detail::native {
namespace {

/// In vector instructions. Less is done sooner than a second thread can be told and awaited.
constexpr int64_t least_parallel_work = 12'000;

std::vector<KernelCode> emit_kernels(const Program& program, const Schedule& schedule) {
  std::vector<KernelCode> kernels;
  for (const Kernel& kernel : schedule.kernels) {
    const KernelSource source{program, schedule.stored, kernel, host_target()};
    kernels.push_back(emit_kernel(source, thread_count()));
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
    if (!kernel.host_function) functions.push_back(&kernel.function);
    for (const loop::Function& routine : kernel.routines) functions.push_back(&routine);
  }
  return load_functions(functions);
}

// Clang's check of function types reads a tag before the callee, which generated code does not
// have.
#ifdef __clang__
__attribute__((no_sanitize("function")))
#endif
void run_tasks(KernelFunction* kernel, void* const* pointers, const int64_t* sizes, void* scratch, int64_t begin, int64_t end) {
  kernel(pointers, sizes, scratch, begin, end);
}

int64_t aligned(int64_t bytes) {
  constexpr auto alignment = static_cast<int64_t>(Buffer::alignment);
  return checked_add(bytes, alignment - 1) / alignment * alignment;
}

}  // namespace

Plan::Plan(const Graph& graph, std::span<const View> layouts, const Shape& symbols)
    : sizes_(symbols) {
  const Program program = lower(graph, layouts);
  const Schedule schedule = fuse(program);
  const std::vector<KernelCode> kernels = emit_kernels(program, schedule);
  const MemoryPlan memory = plan_memory(program, schedule, layouts.size());
  LoadedFunctions loaded = load_kernels(kernels);
  code_ = std::move(loaded.code);
  compiled_ = loaded.compiled;

  for (const ProgramOutput& output : program.outputs) {
    outputs_.push_back({output.type.dtype});
    for (const Dim& size : output.type.shape) outputs_.back().shape.push_back(sizes_.slot(size));
  }
  for (const Dim& bytes : memory.blocks) block_bytes_.push_back(sizes_.slot(bytes));
  place_count_ = static_cast<uint32_t>(layouts.size() + outputs_.size() + block_bytes_.size());
  std::span<const std::shared_ptr<const MachineCode>> code = code_;
  for (const KernelCode& kernel : kernels) {
    add_step(program, kernel, memory.places, code);
    if (!kernel.host_function) code = code.subspan(1 + kernel.routines.size());
  }
}

void Plan::add_step(const Program& program, const KernelCode& kernel,
                    std::span<const uint32_t> places,
                    std::span<const std::shared_ptr<const MachineCode>> code) {
  Step step{kernel.host_function ? kernel.host_function
                                 : reinterpret_cast<KernelFunction*>(code[0]->address()),
            sizes_.slot(kernel.tasks), sizes_.slot(kernel.work), sizes_.slot(kernel.scratch_bytes)};
  for (const Dim& size : kernel.sizes) step.sizes.push_back(sizes_.slot(size));
  for (const auto& [kind, id] : kernel.pointers) {
    uint32_t address = 0;
    if (kind == PointerArgument::Kind::Memory) {
      address = places[id];
    } else if (kind == PointerArgument::Kind::Routine) {
      address = place_count_ + static_cast<uint32_t>(fixed_addresses_.size());
      fixed_addresses_.push_back(code[1 + id]->address());
    } else {
      const Op& check = program.ops[id];
      step.checks.push_back(
          {step.addresses.size(), sizes_.slot(check.size), check.role, check.origin});
    }
    step.addresses.push_back(address);
  }
  steps_.push_back(std::move(step));
}

Buffer Plan::allocate_arena(const int64_t* sizes, int threads, Addresses& addresses) const {
  int64_t scratch = 0;
  for (const Step& step : steps_) {
    const int64_t users =
        sizes[step.work] < least_parallel_work ? 1 : std::min<int64_t>(threads, sizes[step.tasks]);
    scratch = std::max(scratch, users * sizes[step.scratch_bytes]);
  }
  int64_t total = scratch;
  for (const Slot bytes : block_bytes_) total = checked_add(total, aligned(sizes[bytes]));
  for (int64_t seen = largest_arena_; seen < total;)
    largest_arena_.compare_exchange_weak(seen, total);

  Buffer arena = total == 0 ? Buffer() : Buffer(static_cast<size_t>(total));
  std::byte* next = arena.data();
  for (const Slot bytes : block_bytes_) {
    addresses.push_back(std::exchange(next, next + aligned(sizes[bytes])));
  }
  addresses.append(fixed_addresses_.begin(), fixed_addresses_.end());
  addresses.push_back(next);
  return arena;
}

void Plan::launch(const Step& step, const Addresses& addresses, const int64_t* sizes, int threads) {
  const int64_t tasks = sizes[step.tasks];
  if (tasks == 0) return;
  SmallVector<void*, 32> pointers;
  for (const uint32_t address : step.addresses) pointers.push_back(addresses[address]);
  SmallVector<int64_t, 32> own_sizes;
  for (const Slot slot : step.sizes) own_sizes.push_back(sizes[slot]);
  SmallVector<CheckReport, 4> reports;
  reports.resize(step.checks.size());
  for (size_t i = 0; i < reports.size(); ++i) pointers[step.checks[i].argument] = &reports[i];

  auto* scratch = static_cast<std::byte*>(addresses.back());
  if (sizes[step.work] < least_parallel_work) {
    run_tasks(step.function, pointers.data(), own_sizes.data(), scratch, 0, tasks);
  } else {
    parallel_for(tasks, threads, [&](int64_t begin, int64_t end, int thread) {
      run_tasks(step.function, pointers.data(), own_sizes.data(),
                scratch + thread * sizes[step.scratch_bytes], begin, end);
    });
  }

  for (size_t i = 0; i < reports.size(); ++i) {
    if (reports[i].failed == 0) continue;
    const OpScope op(step.checks[i].origin);
    raise_failed_check(step.checks[i].role, reports[i].index, sizes[step.checks[i].bound]);
  }
}

void Plan::run(std::span<const Tensor> inputs, std::span<const int64_t> symbols,
               Tensors& outputs) const {
  SmallVector<int64_t, 64> storage;
  const int64_t* sizes = sizes_.evaluate(symbols, storage);
  Addresses addresses;
  for (const Tensor& input : inputs) addresses.push_back(state_of(input).elements.data);
  outputs.reserve(outputs.size() + outputs_.size());
  for (const Output& output : outputs_) {
    TensorType type{output.dtype};
    for (const Slot slot : output.shape) type.shape.push_back(sizes[slot]);
    outputs.push_back(allocate_tensor(std::move(type)));
    addresses.push_back(state_of(outputs.back()).elements.data);
  }
  const int threads = thread_count();
  const Buffer arena = allocate_arena(sizes, threads, addresses);
  for (const Step& step : steps_) launch(step, addresses, sizes, threads);
}

CodeStats Plan::stats() const { return {std::ssize(steps_), compiled_, largest_arena_}; }

}  // namespace gradfuse::detail::native
