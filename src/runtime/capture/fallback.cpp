#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/operation.h"
#include "runtime/isolation.h"
#include "runtime/variables.h"

// How a capture ends early, as when its function reads the value of a tracer.
namespace gradfuse::detail {
namespace {

/// Gives a tracer its values but leaves it its id, by which the capture's own recorders know it.
/// The outer recorders saw `real` being made, and learn that the two are the same.
void become(const Tensor& tracer, const Tensor& real) {
  TensorState& state = *Access::state(tracer);
  // The code that reads the value may be walking over the shape, so that keeps its memory.
  std::ranges::copy(real.shape(), state.type.shape.begin());
  state = {state.id, std::move(state.type), state_of(real).elements};
  state.type.device = real.device();
  record_step(Prim::Alias, {&real, 1}, {}, {&tracer, 1});
}

}  // namespace

void Capture::make_real(const Tensor& tracer) {
  const TensorState& state = state_of(tracer);
  if (!is_open(state.capture)) raise_escaped(tracer);
  // A conversion to bool does not know its line, which is most likely that of the comparison.
  Origin origin = current_origin();
  if (origin.where.line == 0 && state.capture == id())
    origin.where = builder_[state.node].origin.where;
  const AnonymousScope anonymous;
  const OpScope op(origin);

  stop("read", fmt::format("the value of a {}", in_message(state.type)),
       "Choose between values with where or cond, or read them after the call");
  if (is_tracer(tracer)) raise_escaped(tracer);
}

void Capture::stop(std::string_view verb, const std::string& object, std::string_view advice) {
  const std::string problem = fmt::format("{}s {}", verb, object);
  const std::string reason = with_origin(problem);
  for (const Capture* capture = this; capture; capture = capture->outer_capture()) {
    const CaptureOptions& options = capture->options_;
    if (options.may_fall_back) continue;
    if (!options.backend) {
      fail<compiler::GraphCaptureError>("{} runs once, on tracers, so it cannot {} {}. {}",
                                        options.name, verb, object, advice);
    }
    if (options.on_stop) (*options.on_stop)(reason);
    fail<compiler::GraphCaptureError>("{} must be one graph (fullgraph), but {}. {}", options.name,
                                      problem, advice);
  }
  fall_back(fmt::format("{}. {}", reason, advice));
}

void Capture::fall_back(const std::string& reason) {
  end_deferral(level_);
  // This capture's inputs may be tracers of an outer one.
  if (Capture* outer = outer_capture()) {
    outer->fall_back(reason);
  } else if (options_.on_stop) {
    (*options_.on_stop)(reason);
  }
  note_effect();
  UndoLog::start_holding();
  const std::vector<NodeId> assigned = assigned_nodes();
  level_.transparent = true;
  thread_state.capture = nullptr;

  const AtLevel outside(*level_.outer);
  const Graph graph = builder_.copy_graph(current_sizes_);
  captured_.feeds.feed(options_.arguments, [&](std::span<const Tensor> inputs) {
    std::vector<Tensor> values(graph.size());
    for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs()[i]] = inputs[i];
    values = replay(graph, std::move(values));
    for (const Tensor& tracer : tracers_.take_held()) become(tracer, values[state_of(tracer).node]);
    Tensors new_values;
    for (const NodeId node : assigned) new_values.push_back(values[node]);
    return new_values;
  });
  draw_inputs_.clear();
  for (const auto& recorder : level_.recorders) recorder->on_fallback();
}

}  // namespace gradfuse::detail
