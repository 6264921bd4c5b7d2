#include "runtime/dispatch/deferred_recording.h"

#include "runtime/isolation.h"

namespace gradfuse::detail {

DeferredRecording::DeferredRecording(Recorder& recorder, FunctionRef<void()> prepare)
    : recorder_(recorder), prepare_(prepare) {
  Capture* capture = current_capture();
  if (!capture || !capture->has_script() || level_.operation || level_.recorders.size() != 1) {
    prepare();
    return;
  }
  capture_ = capture;
  begin_ = next_ = capture->builder().size();
  level_.deferred = this;
}

DeferredRecording::~DeferredRecording() {
  if (capture_) level_.deferred = nullptr;
}

void DeferredRecording::catch_up() {
  const AtLevel own_level(level_);
  if (!std::exchange(is_prepared_, true)) prepare_();
  const GraphBuilder& nodes = capture_->builder();
  for (; next_ < nodes.size(); ++next_) {
    const Node& node = nodes[next_];
    if (node.operands.empty() || node.prim == Prim::Result || !can_be_deferred(node.attributes()))
      continue;
    Tensors operands;
    for (const NodeId operand : node.operands) operands.push_back(capture_->tracer_for(operand));
    Tensors results;
    const NodeId first = has_several_results(node.prim) ? next_ + 1 : next_;
    for (NodeId i = 0; i < node.result_count(); ++i)
      results.push_back(capture_->tracer_for(first + i));
    const OriginScope origin(node.origin);
    recorder_.record(node.prim, operands, with_sizes(node.attributes(), capture_->current_sizes()),
                     results);
  }
}

void DeferredRecording::end() {
  if (!capture_) return;
  catch_up();
  capture_ = nullptr;
  level_.deferred = nullptr;
}

void catch_up(const Level& level) {
  // The work in progress depends on what the recorder knows. No memo's key holds that, so the work
  // must not be skipped in later calls.
  level.capture->note_effect();
  level.deferred->catch_up();
}

void end_deferral(const Level& level) {
  if (level.deferred) level.deferred->end();
}

}  // namespace gradfuse::detail
