#include "backends/native/flow.h"

#include <algorithm>
#include <deque>

#include "backends/native/layouts.h"
#include "backends/native/strips/row_split.h"

namespace gradfuse::detail::native {
namespace {

bool is_true(const void* flag) { return *static_cast<const uint8_t*>(flag) != 0; }

class ControlRun final : public FlowRun {
 public:
  ControlRun(const Subgraph& callee, const std::deque<Plan>& plans, const int64_t* sizes,
             const PlanOptions& options);
  int64_t bytes() const override;
  void place(std::byte* memory) override;
  void run(void* const* pointers, double* /*seconds*/) override;

 private:
  void scan(void* const* inputs, void* const* outputs);
  void repeat(void* const* inputs, void* const* outputs);
  /// Runs the body from one set of carries into another.
  void step(void* const* from, void* const* to);
  void copy_carries(void* const* from, void* const* to) const;
  /// To the slices that the next turn writes.
  void look_ahead(Lookahead& lookahead);

  const Control& control_;
  size_t input_count_, output_count_;
  int64_t length_;
  std::vector<int64_t> bytes_;
  std::deque<Plan::Frame> frames_;
  /// Carries go back and forth between these and the outputs.
  std::vector<void*> spare_;
  bool has_turned_ = false;
  /// Set for a scan whose stacked results do not fit in the cache.
  std::optional<Lookahead> lookahead_;
};

/// A loop or a branch, with a plan for each body.
class ControlFlow final : public Flow {
 public:
  ControlFlow(std::shared_ptr<const Subgraph> callee, const PlanOptions& options)
      : callee_(std::move(callee)), options_(options) {
    const Control& control = *callee_->control();
    for (const Graph& body : control.bodies)
      plans_.emplace_back(Blueprint(body, inputs_of(control, body), options), body.symbols);
  }

  CodeStats stats() const override {
    CodeStats total;
    for (const Plan& plan : plans_) total.include(plan.stats());
    return total;
  }

  std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const override {
    return std::make_unique<ControlRun>(*callee_, plans_, sizes, options_);
  }

 private:
  std::shared_ptr<const Subgraph> callee_;
  PlanOptions options_;
  std::deque<Plan> plans_;
};

ControlRun::ControlRun(const Subgraph& callee, const std::deque<Plan>& plans, const int64_t* sizes,
                       const PlanOptions& options)
    : control_(*callee.control()),
      input_count_(callee.graph().inputs().size()),
      output_count_(callee.graph().outputs.size()) {
  const size_t symbols = callee.graph().symbols.size();
  length_ = sizes[symbols];
  bytes_.assign(sizes + symbols + 1, sizes + symbols + 1 + input_count_ + output_count_);
  for (const Plan& plan : plans) frames_.emplace_back(plan, std::span(sizes, symbols));

  int64_t turn = 0;
  for (size_t i = 0; i < output_count_; ++i)
    turn += control_.is_sliced_output(i) ? bytes_[input_count_ + i] : 0;
  // A strip of a scan writes only a part of each slice, and other threads write the rest.
  const int64_t kernels = frames_.front().step_count();
  if (!options.is_for_strip && Lookahead::pays(turn, length_, kernels, options.target->caches))
    lookahead_.emplace(turn / kernels);
}

int64_t ControlRun::bytes() const {
  int64_t total = std::max(frames_.front().bytes(), frames_.back().bytes());
  for (size_t i = 0; i < control_.carries; ++i) total += spaced(bytes_[input_count_ + i]);
  return total;
}

void ControlRun::place(std::byte* memory) {
  for (size_t i = 0; i < control_.carries; ++i)
    spare_.push_back(std::exchange(memory, memory + spaced(bytes_[input_count_ + i])));
  for (Plan::Frame& frame : frames_) frame.place(memory);
}

void ControlRun::run(void* const* pointers, double*) {
  has_turned_ = false;
  void* const* outputs = pointers + input_count_;
  Plan::Frame& frame = frames_[control_.is_loop() || is_true(pointers[0]) ? 0 : 1];
  for (size_t i = 0; i < input_count_; ++i) frame.input(i) = pointers[i];
  for (size_t i = 0; i < output_count_; ++i) frame.output(i) = outputs[i];
  switch (control_.kind) {
    case Control::Kind::Scan: return scan(pointers, outputs);
    case Control::Kind::While: return repeat(pointers, outputs);
    default: frame.run({});
  }
}

void ControlRun::step(void* const* from, void* const* to) {
  Plan::Frame& frame = frames_.front();
  for (size_t i = 0; i < control_.carries; ++i) {
    frame.input(control_.constants + i) = from[i];
    frame.output(i) = to[i];
  }
  frame.run({.again = std::exchange(has_turned_, true),
             .lookahead = lookahead_ ? &*lookahead_ : nullptr});
}

void ControlRun::copy_carries(void* const* from, void* const* to) const {
  for (size_t i = 0; from != to && i < control_.carries; ++i) {
    std::copy_n(static_cast<const std::byte*>(from[i]), bytes_[input_count_ + i],
                static_cast<std::byte*>(to[i]));
  }
}

void ControlRun::look_ahead(Lookahead& lookahead) {
  lookahead.clear();
  for (size_t i = control_.carries; i < output_count_; ++i) {
    const auto* slice = static_cast<const std::byte*>(frames_.front().output(i));
    const int64_t bytes = bytes_[input_count_ + i];
    lookahead.add(control_.reverse ? slice - bytes : slice + bytes, bytes);
  }
}

void ControlRun::scan(void* const* inputs, void* const* outputs) {
  Plan::Frame& frame = frames_.front();
  void* const* carries = inputs + control_.constants;
  if (length_ == 0) copy_carries(carries, outputs);
  for (int64_t left = length_; left > 0; --left) {
    const int64_t position = control_.reverse ? left - 1 : length_ - left;
    for (size_t i = control_.constants + control_.carries; i < input_count_; ++i)
      frame.input(i) = static_cast<std::byte*>(inputs[i]) + position * bytes_[i];
    for (size_t i = control_.carries; i < output_count_; ++i)
      frame.output(i) = static_cast<std::byte*>(outputs[i]) + position * bytes_[input_count_ + i];
    if (lookahead_ && left > 1) look_ahead(*lookahead_);
    // The last step writes the outputs.
    void* const* next = left % 2 == 1 ? outputs : spare_.data();
    step(std::exchange(carries, next), next);
  }
}

void ControlRun::repeat(void* const* inputs, void* const* outputs) {
  void* const* carries = inputs + control_.constants;
  while (is_true(carries[0])) {
    void* const* next = carries == outputs ? spare_.data() : outputs;
    step(std::exchange(carries, next), next);
  }
  copy_carries(carries, outputs);
}

std::shared_ptr<const Flow> make_flow(const std::shared_ptr<const Subgraph>& callee,
                                      const PlanOptions& options) {
  if (callee->is_closed()) return make_closed_call(callee);
  std::optional<RowSplit> split =
      options.is_for_strip ? std::nullopt : split_rows(*callee, options.target->caches);
  return split ? make_split_scan(std::move(*split), options) : make_control_flow(callee, options);
}

}  // namespace

std::shared_ptr<const Flow> make_control_flow(std::shared_ptr<const Subgraph> callee,
                                              const PlanOptions& options) {
  return std::make_shared<const ControlFlow>(std::move(callee), options);
}

Inputs inputs_of(const Control& control, const Graph& body) {
  Inputs inputs{dense_layouts(body).views};
  for (size_t i = 0; control.is_loop() && i < body.inputs().size(); ++i)
    inputs.invariant.push_back(i < control.constants);
  return inputs;
}

KernelCode emit_flow(const KernelSource& source, const PlanOptions& options) {
  KernelCode code = arguments_of_call(source);
  code.flow = make_flow(source.program.ops[source.kernel.ops[0]].call->callee, options);
  return code;
}

KernelCode arguments_of_call(const KernelSource& source) {
  const Op& op = source.program.ops[source.kernel.ops[0]];
  const Subgraph& callee = *op.call->callee;
  const Substitution sizes(callee.graph().symbols, op.call->sizes);
  KernelCode code{.sizes = op.call->sizes};
  for (const Read& read : op.reads)
    code.pointers.push_back({PointerArgument::Kind::Memory, read.source});
  if (callee.is_closed()) return code;
  const Graph& body = callee.control()->bodies[0];
  code.sizes.push_back(sizes(callee.control()->length));
  for (const std::vector<NodeId>* values : {&body.inputs(), &body.outputs}) {
    for (const NodeId id : *values)
      code.sizes.push_back(sizes(body[id].type().numel()) * itemsize(body[id].type().dtype));
  }
  return code;
}

}  // namespace gradfuse::detail::native
