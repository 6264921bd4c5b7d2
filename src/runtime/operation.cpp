#include "runtime/operation.h"

#include "core/stopwatch.h"
#include "runtime/isolation.h"

namespace gradfuse::detail {
namespace {

/// The context, if operations at `level` are its own: not captured, and not inside an opaque call.
ContextBase* context_that_sees(const Level* level) {
  ContextBase& context = this_context();
  const Level* home = Access::state(context).level;
  while (level != home && level->transparent) level = level->outer;
  return level == home || (!home && !level->outer) ? &context : nullptr;
}

OpTrace begin_trace(Operation::Describe describe) {
  OpTrace trace;
  trace.inputs.reserve(3);
  describe(trace);
  const Origin& origin = current_origin();
  if (origin.backward) trace.gradient_of = origin.operation;
  const Place where = origin.operation ? origin.where : foreign_place;
  trace.file = where.file;
  trace.line = where.line;
  return trace;
}

template <class Tell>
void tell_each(std::span<const std::shared_ptr<Observer>> observers, const Tell& tell) {
  if (observers.empty()) return;
  const Isolation isolation;
  for (const auto& observer : observers) tell(*observer);
}

}  // namespace

Operation::Operation(Level& level) : level_(level), context_(context_that_sees(&level)) {
  level.operation = this;
}

void Operation::run(Describe describe, Steps steps, Body body) {
  Level& level = current_level();
  if (level.operation) {
    body();
    return;
  }
  Operation operation(level);
  const std::span<const Tensor> results =
      operation.is_heard() ? operation.run_traced(describe, steps, body) : body();
  if (!operation.context_) return;
  ExecutionStats& stats = Access::state(*operation.context_).stats;
  ++stats.operations;
  stats.tensors_created += std::ssize(results);
}

bool Operation::is_heard() const {
  if (context_ && context_->observers.size() > 0) return true;
  if (level_.unlisted) return false;
  bool heard = context_ && context_->sink;
  for_each_recorder([&](const Recorder& recorder) { heard = heard || recorder.takes_traces(); });
  return heard;
}

std::span<const Tensor> Operation::run_traced(Describe describe, Steps steps, Body body) {
  // One of them may change the list.
  std::vector<std::shared_ptr<Observer>> observers;
  if (context_) observers = Access::state(context_->observers);
  OpTrace trace = begin_trace(describe);
  trace_ = &trace;
  if (steps == Steps::Always || (context_ && context_->sink))
    trace.steps = steps_ = std::make_shared<TraceSteps>(TraceSteps{current_origin()});
  std::span<const Tensor> results;
  if (observers.empty()) {
    results = body();
  } else {
    times_kernels_ = trace.name == info(Prim::Call).name;
    tell_each(observers, [&](Observer& observer) { observer.on_op_start(trace); });
    try {
      const Timer timer;
      results = body();
      trace.seconds = timer.seconds();
    } catch (const std::exception& error) {
      tell_each(observers, [&](Observer& observer) { observer.on_op_error(trace, error); });
      throw;
    }
  }
  deliver(trace, results, observers);
  return results;
}

void Operation::deliver(OpTrace& trace, std::span<const Tensor> results,
                        std::span<const std::shared_ptr<Observer>> observers) {
  trace.outputs.assign(results.begin(), results.end());
  if (!level_.unlisted) {
    if (context_ && Access::state(*context_).add_references)
      Access::state(*context_).add_references(trace);
    const std::shared_ptr<Sink> sink = context_ ? context_->sink : nullptr;
    Recorder* last = nullptr;
    for_each_recorder([&](Recorder& recorder) {
      if (!recorder.takes_traces()) return;
      if (Recorder* earlier = std::exchange(last, &recorder)) earlier->record_trace(OpTrace(trace));
    });
    if (last && !sink && observers.empty()) return last->record_trace(std::move(trace));
    if (last) last->record_trace(OpTrace(trace));
    if (sink) {
      const Isolation isolation;
      sink->on_trace(trace);
    }
  }
  tell_each(observers, [&](Observer& observer) { observer.on_op_end(trace); });
}

void record_step(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
                 std::span<const Tensor> results) {
  Operation* operation = current_level().operation;
  if (TraceSteps* steps = operation ? operation->steps() : nullptr)
    steps->list.push_back(
        {prim, {operands.begin(), operands.end()}, attributes, {results.begin(), results.end()}});
  for_each_recorder(
      [&](Recorder& recorder) { recorder.record(prim, operands, attributes, results); });
}

}  // namespace gradfuse::detail
