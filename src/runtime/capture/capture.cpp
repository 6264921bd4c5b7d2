#include "runtime/capture/capture.h"

#include <algorithm>

#include "core/cell.h"
#include "core/gpu/placement.h"
#include "core/sizes/polynomial.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {

Capture::Capture(CaptureOptions options)
    : options_(std::move(options)),
      level_{.outer = &current_level(), .capture = this},
      builder_(options_.scripts ? options_.scripts->known : std::span<const ScriptPointer>(),
               options_.scripts ? options_.scripts->first : 0, captured_.guards),
      stack_top_(reinterpret_cast<uintptr_t>(__builtin_frame_address(0))),
      tracers_(level_.id, builder_.nodes().size()) {
  if (const Scripts* scripts = options_.scripts) {
    if (const Capture* outer = outer_capture()) current_sizes_ = outer->current_sizes_;
    if (!scripts->symbols.empty()) size_lifetime_ = std::make_shared<SizeLifetime>(id());
    for (size_t i = 0; i < scripts->symbols.size(); ++i) {
      const Dim& symbol = scripts->symbols[i];
      current_sizes_.bind(symbol, for_one_call(symbol, hint(scripts->sizes[i]), size_lifetime_));
    }
  }
  if (const Capture* outer = outer_capture()) {
    device_ = outer->device_;
    has_tensors_on_cpu_ = outer->has_tensors_on_cpu_;
  }
  captured_.feeds.arguments.reserve(options_.arguments.size());
  thread_state.level = &level_;
  thread_state.capture = this;
}

Capture::~Capture() {
  if (size_lifetime_) size_lifetime_->has_ended = true;
  thread_state.level = level_.outer;
  thread_state.capture = outer_capture();
}

Capture* Capture::outer_capture() const {
  return level_.outer->transparent ? nullptr : level_.outer->capture;
}

BackendPointer Capture::backend() const {
  if (options_.backend) return options_.backend;
  return outer_capture() ? outer_capture()->backend() : nullptr;
}

void Capture::add_guard(const Guard& guard) { add_once(captured_.guards, guard); }

void Capture::limit_to(uint64_t scope) {
  // Ids rise on one thread, so the larger one is the inner scope, which closes first.
  captured_.scope = std::max(captured_.scope, scope);
}

Tensor Capture::tracer_for(NodeId node) {
  if (node >= most_nodes) {
    fail<compiler::GraphCaptureError>(
        "a capture can have at most {} nodes, but {} has more. Write a long loop with scan",
        most_nodes, options_.name);
  }
  const TensorType& type = builder_[node].type();
  Tensor tracer = current_sizes_.empty()
                      ? tracers_.make(node, type.dtype, type.shape)
                      : tracers_.make(node, type.dtype, current_sizes_(type.shape));
  Access::state(tracer)->type.device = device_;
  return tracer;
}

void Capture::note_device(const TensorType& type) {
  if (type.device.is_cuda())
    device_ = type.device;
  else if (!has_tensors_on_cpu_)
    has_tensors_on_cpu_ = !goes_anywhere(type);
}

void Capture::require_device(Device device) {
  note_effect();
  if (device.is_cuda() ? has_tensors_on_cpu_ || (device_.is_cuda() && device_ != device)
                       : device_.is_cuda()) {
    stop("use", fmt::format("both {} and {}", device, device_ == device ? Device() : device_),
         "Move its tensors before the call, or its results after it");
  } else if (device != device_) {
    // A call runs where its inputs are, so it gets one there.
    node_of(allocate_on_gpu(device, {bool_, 0}));
  }
}

Tensor Capture::add_input(DType dtype, const Shape& shape, uint64_t id) {
  ++effects_;
  ++captured_.feeds.input_count;
  const NodeId node = builder_.add_input(dtype, shape);
  tracers_.set_id(node, id);
  return tracer_for(node);
}

tree::Leaf Capture::add_argument(size_t leaf, const Shape& shape) {
  Feeds& feeds = captured_.feeds;
  const tree::Leaf& argument = options_.arguments[leaf];
  if (const Variable* variable = argument.variable()) {
    if (variable->device().is_cuda()) device_ = variable->device();
    if (variable_uses_.try_emplace(variable->id(), variables_.size()).second) {
      feeds.variables.push_back({leaf, std::nullopt});
      variables_.emplace_back();
    }
    return make_proxy(*variable);
  }
  note_device(type_of(*argument.tensor()));
  feeds.arguments.push_back({feeds.input_count, leaf});
  // The tracer keeps the argument's id. Tapes know tensors by id, so they see a tensor that is
  // passed twice as one, just as they do without `compile`.
  return add_input(argument.tensor()->dtype(), shape, id_of(*argument.tensor()));
}

void Capture::note_watched(const Tensor& tensor) {
  const NodeId node = node_of(tensor);
  if (builder_[node].prim == Prim::Input) depend_on_identity();
}

void Capture::note_differentiated(const tree::Leaf& source) {
  if (const Variable* variable = source.variable(); variable && !cell_of(*variable).holder) {
    captured_.feeds.variables[note_use(*variable)].differentiated = true;
    if (Capture* outer = outer_capture(); outer && cell_of(*variable).made_in != id())
      outer->note_differentiated(source);
    return;
  }
  const NodeId node = node_of(source.value());
  if (builder_[node].prim != Prim::Input) return;
  ++effects_;
  captured_.feeds.differentiated.push_back(builder_.position_of_input(node));
}

std::span<const NodeId> Capture::results_to_check() const {
  const Feeds& feeds = captured_.feeds;
  if (opaque_results_.empty() ||
      (feeds.differentiated.empty() &&
       std::ranges::none_of(feeds.variables, &Feeds::VariableUse::differentiated)))
    return {};
  return opaque_results_;
}

void Capture::note_hidden_use(uint64_t id) {
  for (Capture* capture = current_capture(); capture; capture = capture->outer_capture()) {
    ++capture->effects_;
    capture->captured_.feeds.hidden.insert(id);
  }
  announce_hidden_use(id, "disable_capture");
}

NodeId Capture::node_of(const Tensor& tensor) {
  const TensorState& state = state_of(tensor);
  if (state.capture == id()) return state.node;
  const auto found = outside_.find(Access::state(tensor));
  if (found == outside_.end()) return add_outside(tensor);
  if (!may_change(tensor)) return found->second;

  // The function itself may have written to the memory since it last used the tensor.
  const Tensor& copy =
      std::ranges::find(captured_.feeds.outside, builder_.position_of_input(found->second),
                        &Feeds::Outside::input)
          ->value;
  return have_same_bits(copy, tensor) ? found->second : add_outside(tensor);
}

NodeId Capture::add_outside(const Tensor& tensor) {
  const TensorState& state = state_of(tensor);
  if (state.capture != 0) {
    if (!is_open(state.capture)) raise_escaped(tensor);
    limit_to(state.capture);
  }
  for (const Level* level = level_.outer; level; level = level->outer) {
    for (const auto& recorder : level->recorders) {
      if (recorder->transform_id != 0 && recorder->follows(tensor))
        limit_to(recorder->transform_id);
    }
  }
  for (const auto& tracker : trackers_) {
    if (tracker->saw_made(tensor)) std::ranges::for_each(tracker->origins(tensor), note_hidden_use);
  }
  // The tensor may have been computed on another thread. Only its marks show that, and a deferred
  // recorder, which catches up from the nodes alone, would miss them.
  if (state.tapes.any()) end_deferral(level_);
  // With a script, the feeds last only for this call, so borrowed memory needs a copy only if it
  // may change. Without one they can outlive the memory's owner.
  const bool copies = !options_.scripts || may_change(tensor);
  captured_.feeds.outside.push_back(
      {captured_.feeds.input_count, copies ? retained(tensor) : tensor});
  if (state.type.device.is_cuda()) device_ = state.type.device;
  return outside_[Access::state(tensor)] =
             state_of(add_input(state.type.dtype, state.type.shape, state.id)).node;
}

NodeIds Capture::nodes_of(std::span<const Tensor> tensors) {
  NodeIds nodes;
  for (const Tensor& tensor : tensors) nodes.push_back(node_of(tensor));
  return nodes;
}

Tensor Capture::add(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  return tracer_for(builder_.add(prim, nodes_of(operands), attributes));
}

Tensors Capture::add_several(Prim prim, std::span<const Tensor> inputs,
                             const Attributes& attributes) {
  const NodeId call = builder_.add(prim, nodes_of(inputs), attributes);
  const bool is_opaque =
      prim == Prim::Call && attributes.as<attr::Call>().callee->host_calls() != HostCalls::None;
  if (is_opaque) note_effect();
  const AnonymousScope anonymous;
  Tensors results;
  for (size_t i = 0; i < count_results(prim, attributes); ++i) {
    const NodeId result = builder_.add(Prim::Result, {call}, attr::Result{i});
    results.push_back(tracer_for(result));
    if (is_opaque && is_inexact(results.back().dtype())) opaque_results_.push_back(result);
  }
  return results;
}

bool Capture::owns(const Variable& variable) const {
  return cell_of(variable).made_in == id() && !cell_of(variable).target;
}

size_t Capture::note_use(const Variable& variable) {
  ++effects_;
  const auto [entry, added] = variable_uses_.try_emplace(variable.id(), variables_.size());
  if (added) {
    captured_.feeds.variables.emplace_back();
    variables_.emplace_back();
  }
  const uint64_t made_in = cell_of(variable).made_in;
  if (made_in == id() && !owns(variable)) return entry->second;

  captured_.feeds.variables[entry->second].closed_over = variable;
  if (made_in != 0 && made_in != id() && is_open(made_in)) limit_to(made_in);
  if (Capture* outer = outer_capture(); outer && made_in != id()) outer->note_use(variable);
  return entry->second;
}

Tensor Capture::read(const Variable& variable) {
  ++effects_;
  if (owns(variable)) return load(cell_of(variable));
  const size_t use = note_use(variable);
  VariableState& state = variables_[use];
  if (!state.first_read.defined()) {
    captured_.feeds.variables[use].input = captured_.feeds.input_count;
    if (!cell_of(variable).holder) note_device(cell_of(variable).type);
    state.first_read = add_input(cell_of(variable).type);
  }
  if (!state.assigned.defined()) return state.first_read;
  if (cell_of(variable).holder) return state.assigned;
  return add(Prim::Reassigned, std::array{state.assigned, state.first_read}, {});
}

void Capture::assign(const Variable& variable, const Tensor& value) {
  ++effects_;
  if (owns(variable)) {
    exchange(cell_of(variable), value);
    return;
  }
  const size_t use = note_use(variable);
  captured_.feeds.variables[use].assigned = true;
  variables_[use].assigned = value;
}

std::pair<Tensor, Tensor> Capture::reserve_draws(const Generator& generator, int64_t count) {
  std::vector<Feeds::Draws>& all = captured_.feeds.draws;
  auto draws = std::ranges::find(all, Access::state(generator), [](const Feeds::Draws& known) {
    return Access::state(known.generator);
  });
  if (draws == all.end()) {
    draws = all.insert(draws, {captured_.feeds.input_count, generator, 0});
    draw_inputs_.push_back(add_input({int64}));
    draw_inputs_.push_back(add_input({int64}));
  }
  const auto seed = 2 * static_cast<size_t>(draws - all.begin());
  const Tensor before = constant({int64}, std::exchange(draws->count, draws->count + count));
  return {draw_inputs_[seed], apply(Prim::Add, {draw_inputs_[seed + 1], before})};
}

std::vector<NodeId> Capture::assigned_nodes() {
  std::vector<NodeId> nodes;
  for (const VariableState& state : variables_) {
    if (state.assigned.defined()) nodes.push_back(node_of(state.assigned));
  }
  return nodes;
}

}  // namespace gradfuse::detail
