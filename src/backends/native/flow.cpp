#include "backends/native/flow.h"

#include <algorithm>

namespace gradfuse::detail::native {
namespace {

bool is_true(const void* flag) { return *static_cast<const uint8_t*>(flag) != 0; }

}  // namespace

KernelCode emit_flow(const KernelSource& source) {
  const Op& op = source.program.ops[source.kernel.ops[0]];
  const Subgraph& callee = *op.call->callee;
  const Substitution sizes(callee.graph().symbols, op.call->sizes);
  const Graph& body = callee.control()->bodies[0];
  KernelCode code{.flow = op.call->callee, .sizes = op.call->sizes};
  for (const Read& read : op.reads)
    code.pointers.push_back({PointerArgument::Kind::Memory, read.source});
  code.sizes.push_back(sizes(callee.control()->length));
  for (const std::vector<NodeId>* values : {&body.inputs(), &body.outputs}) {
    for (const NodeId id : *values)
      code.sizes.push_back(sizes(body[id].type.numel()) * itemsize(body[id].type.dtype));
  }
  return code;
}

Flow::Flow(std::shared_ptr<const Subgraph> callee) : callee_(std::move(callee)) {
  for (const Graph& body : callee_->control()->bodies) {
    std::vector<View> layouts;
    for (const TensorType& type : input_types(body)) layouts.push_back(View::row_major(type.shape));
    plans_.emplace_back(body, layouts, body.symbols);
  }
}

CodeStats Flow::stats() const {
  CodeStats total;
  for (const Plan& plan : plans_) total.include(plan.stats());
  return total;
}

FlowRun::FlowRun(const Flow& flow, const int64_t* sizes)
    : control_(*flow.callee_->control()),
      input_count_(flow.callee_->graph().inputs().size()),
      output_count_(flow.callee_->graph().outputs.size()) {
  const size_t symbols = flow.callee_->graph().symbols.size();
  length_ = sizes[symbols];
  bytes_.assign(sizes + symbols + 1, sizes + symbols + 1 + input_count_ + output_count_);
  for (const Plan& plan : flow.plans_) frames_.emplace_back(plan, std::span(sizes, symbols));
  for (size_t i = 0; i < control_.carries; ++i) {
    spare_.push_back(
        spare_buffers_.emplace_back(static_cast<size_t>(bytes_[input_count_ + i])).data());
  }
}

void FlowRun::run(void* const* pointers) {
  void* const* outputs = pointers + input_count_;
  Plan::Frame& frame = frames_[control_.is_loop() || is_true(pointers[0]) ? 0 : 1];
  for (size_t i = 0; i < input_count_; ++i) frame.input(i) = pointers[i];
  for (size_t i = 0; i < output_count_; ++i) frame.output(i) = outputs[i];
  switch (control_.kind) {
    case Control::Kind::Scan: return scan(pointers, outputs);
    case Control::Kind::While: return repeat(pointers, outputs);
    default: frame.run();
  }
}

void FlowRun::step(void* const* from, void* const* to) {
  Plan::Frame& frame = frames_.front();
  for (size_t i = 0; i < control_.carries; ++i) {
    frame.input(control_.constants + i) = from[i];
    frame.output(i) = to[i];
  }
  frame.run();
}

void FlowRun::copy_carries(void* const* from, void* const* to) const {
  for (size_t i = 0; from != to && i < control_.carries; ++i) {
    std::copy_n(static_cast<const std::byte*>(from[i]), bytes_[input_count_ + i],
                static_cast<std::byte*>(to[i]));
  }
}

void FlowRun::scan(void* const* inputs, void* const* outputs) {
  Plan::Frame& frame = frames_.front();
  void* const* carries = inputs + control_.constants;
  if (length_ == 0) copy_carries(carries, outputs);
  for (int64_t left = length_; left > 0; --left) {
    const int64_t position = control_.reverse ? left - 1 : length_ - left;
    for (size_t i = control_.constants + control_.carries; i < input_count_; ++i)
      frame.input(i) = static_cast<std::byte*>(inputs[i]) + position * bytes_[i];
    for (size_t i = control_.carries; i < output_count_; ++i)
      frame.output(i) = static_cast<std::byte*>(outputs[i]) + position * bytes_[input_count_ + i];
    // The last step writes the outputs.
    void* const* next = left % 2 == 1 ? outputs : spare_.data();
    step(std::exchange(carries, next), next);
  }
}

void FlowRun::repeat(void* const* inputs, void* const* outputs) {
  void* const* carries = inputs + control_.constants;
  while (is_true(carries[0])) {
    void* const* next = carries == outputs ? spare_.data() : outputs;
    step(std::exchange(carries, next), next);
  }
  copy_carries(carries, outputs);
}

}  // namespace gradfuse::detail::native
