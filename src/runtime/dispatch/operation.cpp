#include "runtime/dispatch/operation.h"

#include "core/support/stopwatch.h"
#include "runtime/dispatch/deferred_recording.h"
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

void begin_trace(OpTrace& trace, Operation::Describe describe) {
  describe(trace);
  const Origin& origin = current_origin();
  if (origin.backward) trace.gradient_of = origin.operation;
  const Place where = origin.operation ? origin.where : thread_state.foreign_place;
  trace.file = where.file;
  trace.line = where.line;
}

/// Tells every observer, even if one raises. The first exception is rethrown at the end.
template <class Tell>
void tell_each(std::span<const std::shared_ptr<Observer>> observers, const Tell& tell) {
  const Isolation isolation;
  std::exception_ptr first;
  for (const auto& observer : observers) {
    try {
      tell(*observer);
    } catch (const std::exception&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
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
  if (level_.unlisted || level_.deferred) return false;
  bool heard = context_ && context_->sink;
  for_each_recorder([&](const Recorder& recorder) { heard = heard || recorder.takes_traces(); });
  return heard;
}

std::span<const Tensor> Operation::run_traced(Describe describe, Steps steps, Body body) {
  OpTrace trace{.inputs = std::move(level_.spare_inputs),
                .outputs = std::move(level_.spare_outputs)};
  begin_trace(trace, describe);
  trace_ = &trace;
  if (steps == Steps::Always || (context_ && context_->sink))
    trace.steps = steps_ = std::make_shared<TraceSteps>(TraceSteps{current_origin()});
  std::span<const Tensor> results;
  if (context_ && context_->observers.size() > 0) {
    results = run_observed(body);
  } else {
    deliver(results = body(), /*observed=*/false);
  }
  (level_.spare_inputs = std::move(trace.inputs)).clear();
  (level_.spare_outputs = std::move(trace.outputs)).clear();
  return results;
}

std::span<const Tensor> Operation::run_observed(Body body) {
  // The list is copied, since an observer may add or remove observers while it runs.
  const std::vector<std::shared_ptr<Observer>> observers = Access::state(context_->observers);
  OpTrace& trace = *trace_;
  times_kernels_ = trace.name == info(Prim::Call).name;
  std::span<const Tensor> results;
  try {
    tell_each(observers, [&](Observer& observer) { observer.on_op_start(trace); });
    const Timer timer;
    results = body();
    trace.seconds = timer.seconds();
    deliver(results, /*observed=*/true);
  } catch (const std::exception& error) {
    tell_each(observers, [&](Observer& observer) { observer.on_op_error(trace, error); });
    throw;
  }
  tell_each(observers, [&](Observer& observer) { observer.on_op_end(trace); });
  return results;
}

void Operation::deliver(std::span<const Tensor> results, bool observed) {
  OpTrace& trace = *trace_;
  trace.outputs.assign(results.begin(), results.end());
  if (level_.unlisted) return;
  if (context_ && Access::state(*context_).add_references)
    Access::state(*context_).add_references(trace);
  const std::shared_ptr<Sink> sink = context_ ? context_->sink : nullptr;
  Recorder* last = nullptr;
  for_each_recorder([&](Recorder& recorder) {
    if (!recorder.takes_traces()) return;
    if (Recorder* earlier = std::exchange(last, &recorder)) earlier->record_trace(OpTrace(trace));
  });
  if (last && !sink && !observed) return last->record_trace(std::move(trace));
  if (last) last->record_trace(OpTrace(trace));
  if (sink) {
    const Isolation isolation;
    sink->on_trace(trace);
  }
}

void record_step(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
                 std::span<const Tensor> results) {
  pass_on_marks(prim, operands, results);
  const Level& level = current_level();
  if (level.deferred && can_be_deferred(attributes)) return;
  if (TraceSteps* steps = level.operation ? level.operation->steps() : nullptr)
    steps->list.push_back(
        {prim, {operands.begin(), operands.end()}, attributes, {results.begin(), results.end()}});
  for_each_recorder(
      [&](Recorder& recorder) { recorder.record(prim, operands, attributes, results); });
}

}  // namespace gradfuse::detail
