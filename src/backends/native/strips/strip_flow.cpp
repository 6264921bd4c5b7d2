#include <algorithm>
#include <cstring>
#include <deque>
#include <numeric>

#include "backends/native/flow.h"
#include "backends/native/strips/strip_loop.h"
#include "backends/native/thread_pool.h"
#include "core/stopwatch.h"

namespace gradfuse::detail::native {
namespace {

class StripRun final : public FlowRun {
 public:
  StripRun(const StripLoop& loop, const Plan& plan, std::span<const int64_t> symbols, int threads)
      : loop_(loop), plan_(plan), steps_(symbols.data() + symbols.size() + 1) {
    const int64_t units = steps_[-1];
    strips_ = (units + loop.split.length - 1) / loop.split.length;
    tasks_ = loop.lanes > 0 ? loop.lanes : strips_;
    workers_.resize(static_cast<size_t>(std::clamp<int64_t>(tasks_, 1, threads)));
    for (Worker& worker : workers_) worker.frames.emplace_back(plan, symbols);
    if (units % loop.split.length == 0) return;
    SmallVector<int64_t, 8> last(symbols.begin(), symbols.end());
    last.back() = units % loop.split.length;
    for (Worker& worker : workers_) worker.frames.emplace_back(plan, last);
  }

  int64_t bytes() const override { return std::ssize(workers_) * bytes_of_worker(); }

  void place(std::byte* memory) override {
    for (Worker& worker : workers_) {
      for (Plan::Frame& frame : worker.frames) frame.place(memory);
      memory += bytes_of_worker();
    }
  }

  void run(void* const* pointers, double* seconds) override {
    const Timer timer;
    for (Worker& worker : workers_) {
      worker.warm = nullptr;

      worker.seconds.assign(seconds ? plan_.summaries().size() : 0, 0);
    }
    parallel_try(tasks_, static_cast<int>(workers_.size()), [&](int64_t task, int thread) {
      run_task(workers_[static_cast<size_t>(thread)], task, pointers);
    });
    if (seconds) share_out(timer.seconds(), seconds);
  }

 private:
  struct alignas(128) Worker {
    /// For a whole strip, and for a short last one. They share their memory.
    std::deque<Plan::Frame> frames;
    /// The one that ran last, and so still has what all strips share.
    Plan::Frame* warm = nullptr;

    std::vector<double> seconds;
  };

  int64_t bytes_of_worker() const {
    return std::max(workers_[0].frames.front().bytes(), workers_[0].frames.back().bytes());
  }

  void* address(void* const* pointers, size_t position, int64_t turn) const {
    return static_cast<std::byte*>(pointers[position]) + steps_[2 * position] +
           turn * steps_[2 * position + 1];
  }

  void run_task(Worker& worker, int64_t task, void* const* pointers) {
    for (size_t i = 0, at = loop_.inputs.size(); i < loop_.outputs.size(); ++i, ++at) {
      if (loop_.outputs[i].is_sum)
        std::memset(address(pointers, at, task), 0, static_cast<size_t>(steps_[2 * at + 1]));
    }
    const auto first_of = [&](int64_t lane) {
      return loop_.lanes > 0 ? strips_ * lane / tasks_ : lane;
    };
    for (int64_t strip = first_of(task); strip < first_of(task + 1); ++strip)
      run_strip(worker, strip, task, pointers);
  }

  void run_strip(Worker& worker, int64_t strip, int64_t lane, void* const* pointers) {
    Plan::Frame& frame = strip + 1 == strips_ ? worker.frames.back() : worker.frames.front();
    size_t input = 0;
    for (; input < loop_.inputs.size(); ++input)
      frame.input(input) = address(pointers, input, strip);
    for (size_t i = 0; i < loop_.outputs.size(); ++i) {
      const bool is_sum = loop_.outputs[i].is_sum;
      frame.output(i) = address(pointers, loop_.inputs.size() + i, is_sum ? lane : strip);
      if (is_sum) frame.input(input++) = frame.output(i);
    }
    frame.run({.seconds = worker.seconds.empty() ? nullptr : worker.seconds.data(),
               .again = std::exchange(worker.warm, nullptr) == &frame});
    worker.warm = &frame;
  }

  /// Gives each kernel its part of the time that has passed.
  void share_out(double passed, double* seconds) const {
    double total = 0;
    for (const Worker& worker : workers_)
      total = std::accumulate(worker.seconds.begin(), worker.seconds.end(), total);
    for (const Worker& worker : workers_) {
      for (size_t i = 0; total > 0 && i < worker.seconds.size(); ++i)
        seconds[i] += passed * worker.seconds[i] / total;
    }
  }

  const StripLoop& loop_;
  const Plan& plan_;
  const int64_t* steps_;
  int64_t strips_, tasks_;
  std::deque<Worker> workers_;
};

class StripFlow final : public Flow {
 public:
  StripFlow(std::shared_ptr<const StripLoop> loop, const Blueprint& body, const Shape& symbols,
            const PlanOptions& options)
      : loop_(std::move(loop)),
        plan_(body, symbols),
        symbol_count_(symbols.size()),
        options_(options) {}

  CodeStats stats() const override { return plan_.stats(); }

  std::vector<KernelSummary> summaries() const override {
    Substitution whole_strip;
    if (loop_->length.is_symbolic()) whole_strip.bind(loop_->length, loop_->split.length);
    std::vector<KernelSummary> all = plan_.summaries();
    for (KernelSummary& kernel : all) {
      for (NodeId& id : kernel.nodes) id = loop_->origins[id];
      for (NodeId& id : kernel.computed) id = loop_->origins[id];
      kernel.bytes = whole_strip(kernel.bytes) * loop_->split.strips();
    }
    return all;
  }

  std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const override {
    return std::make_unique<StripRun>(*loop_, plan_, std::span(sizes, symbol_count_),
                                      options_.usable_threads());
  }

 private:
  std::shared_ptr<const StripLoop> loop_;
  Plan plan_;
  size_t symbol_count_;
  PlanOptions options_;
};

/// Those that the body's sizes and strides use. The length of a strip is the last.
Shape symbols_of(const StripLoop& loop, std::span<const View> layouts) {
  Shape symbols;
  collect_symbols(loop.length, symbols);
  for (const Dim& symbol : used_symbols(loop.body)) collect_symbols(symbol, symbols);
  for (const View& view : layouts) {
    for (const Dim& stride : view.strides) collect_symbols(stride, symbols);
  }
  std::ranges::reverse(symbols);
  return symbols;
}

}  // namespace

StripCall describe_strips(const KernelSource& source) {
  const Op& op = source.program.ops[source.kernel.ops[0]];
  const StripLoop& loop = *op.strips;
  KernelCode code;
  Shape steps = loop.split.units;
  Inputs inputs;
  for (size_t i = 0; i < op.reads.size(); ++i) {
    const auto& [from, view] = op.reads[i];
    const bool is_input = i < loop.inputs.size();
    const int axis = is_input ? loop.inputs[i].axis : 0;
    const Shape strip = loop.split.strip_of(view.sizes, axis, loop.split.length);
    const auto along = static_cast<size_t>(axis);
    const bool lanes = !is_input && loop.outputs[i - loop.inputs.size()].is_sum;
    const Dim step = axis == uncut ? 0 : view.strides[along] * (lanes ? 1 : strip[along]);
    const size_t item = itemsize(source.program.ops[from].dtype);
    code.pointers.push_back({PointerArgument::Kind::Memory, from});
    steps.push_back(view.offset * item);
    steps.push_back(step * item);
    if (!is_input) continue;
    inputs.layouts.push_back({loop.split.strip_of(view.sizes, axis, loop.length), view.strides});
    inputs.invariant.push_back(is(step, 0));
  }
  for (const NodeId total : std::span(loop.body.inputs()).subspan(loop.inputs.size())) {
    inputs.layouts.push_back(View::row_major(loop.body[total].type().shape));
    inputs.invariant.push_back(false);
  }

  const Shape symbols = symbols_of(loop, inputs.layouts);
  code.sizes = symbols;
  if (loop.length.is_symbolic()) code.sizes.back() = loop.split.length;
  code.sizes.append(steps.begin(), steps.end());
  return {std::move(code), std::move(inputs), symbols};
}

KernelCode emit_strips(const KernelSource& source, const PlanOptions& options) {
  const auto& loop = source.program.ops[source.kernel.ops[0]].strips;
  auto [code, inputs, symbols] = describe_strips(source);
  code.flow = std::make_shared<const StripFlow>(
      loop, Blueprint(loop->body, inputs, options.within_strip()), symbols, options);
  return code;
}

}  // namespace gradfuse::detail::native
