#include "autodiff/tape/tape.h"

#include <algorithm>

#include "autodiff/rules/call_rule.h"
#include "autodiff/rules/rules.h"
#include "autodiff/tape/foreign_operation.h"
#include "core/cell.h"
#include "ir/passes.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/operation.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// The leaf's variable. Null if the leaf is a tensor, or a holder: a variable that only carries a
/// tensor, and is watched as that tensor.
const Variable* variable_in(const tree::Leaf& leaf) {
  return leaf.variable() && !cell_of(*leaf.variable()).holder ? leaf.variable() : nullptr;
}

[[noreturn]] void raise_not_owner() {
  fail<AutodiffError>(
      "a tape belongs to the thread and the capture that opened it, but was used from another. "
      "The function of compile, vmap, checkpoint or a loop runs in a capture of its own");
}

constexpr const char* computed_on_another_thread =
    "the result depends on a tensor that another thread computed from a differentiated value, but "
    "a derivative follows only the thread that takes it. Compute that tensor on this thread, take "
    "a gradient on each thread and add them up, or detach it";

}  // namespace

Tape::Attachment::Attachment(Tape& tape) {
  if (!tape.attached) attach(attached_ = tape.shared_from_this());
}

Tape::Attachment::~Attachment() {
  if (attached_) detach_recorder(*attached_);
}

void Tape::adopt() {
  level_ = current_level().id;
  in_capture_ = current_level().capture != nullptr;
}

void Tape::start() {
  adopt();
  started_ = true;
  if (options_.compute_gradients) lease.begin();
  // Python's tape can watch tensors before it starts.
  for (const NodeId input : recording_.graph.inputs()) {
    if (recording_.followed[input]) lease.mark_shared(recording_.values[input]);
  }
  attach(shared_from_this());
}

void Tape::check_owner() const {
  if (level_ != current_level().id) raise_not_owner();
}

void Tape::check_open() const {
  if (!is_open(level_)) raise_not_owner();
}

bool Tape::resume() {
  if (pauses == 0) return false;
  --pauses;
  return true;
}

std::shared_ptr<Tape> Tape::copy() const {
  const auto other = std::make_shared<Tape>(options_, extent_);
  other->started_ = true;
  other->lease.watch_as(lease);
  other->dropped_ = dropped_;
  other->recording_ = recording_;
  return other;
}

void Tape::clear() {
  recording_ = {};
  dropped_.clear();
  copies_.clear();
}

Tape::Known Tape::find(const Tensor& tensor) const {
  const std::optional<NodeId> node = recording_.node_of(tensor);
  return {node, node && recording_.followed[*node] &&
                    (dropped_.empty() || !dropped_.contains(id_of(tensor)))};
}

bool Tape::follows(const Tensor& tensor) const {
  return pauses == 0 && options_.compute_gradients && is_inexact(tensor.dtype()) &&
         (find(tensor).followed || is_from_another_thread(tensor));
}

NodeId Tape::add_node(Prim prim, const NodeIds& operands, const Attributes& attributes,
                      bool followed) {
  return note_node(recording_.graph.add(prim, operands, attributes, current_origin()), followed);
}

NodeId Tape::note_node(NodeId node, bool followed) {
  recording_.values.emplace_back();
  recording_.followed.push_back(followed);
  return node;
}

NodeId Tape::add_input(const Tensor& tensor, bool followed) {
  const NodeId node =
      add_node(Prim::Input, {}, attr::Input{tensor.dtype(), tensor.shape()}, followed);
  if (records_all()) keep(node, tensor);
  if (followed || records_all()) recording_.nodes.set(id_of(tensor), node);
  return node;
}

NodeId Tape::follow(const Tensor& tensor) {
  const std::optional<NodeId> node = recording_.node_of(tensor);
  return node && recording_.followed[*node] ? *node : add_input(tensor, /*followed=*/true);
}

NodeId Tape::operand_node(const Tensor& operand, Known known) {
  if (!known.node) return add_input(operand, /*followed=*/false);
  NodeId node = *known.node;
  // Borrowed memory may hold other values at each use.
  bool changed = is_borrowed(operand);
  if (const Tensor& kept = recording_.values[node];
      changed && kept.defined() && have_same_bits(kept, operand)) {
    if (records_all()) copies_[id_of(operand)] = kept;
    changed = false;
  }
  if (changed && !recording_.followed[node] && recording_.graph[node].prim == Prim::Input)
    return add_input(operand, /*followed=*/false);
  if (recording_.followed[node] && !known.followed)
    node = add_node(Prim::Detach, {node}, {}, /*followed=*/false);
  if (changed) node = add_node(Prim::Alias, {node}, {}, known.followed);
  // A tensor that is passed twice to a capture has different symbols each time, so the node may
  // need reshaping to the sizes of this use.
  if (!same(recording_.graph[node].type().shape, operand.shape()))
    node = add_node(Prim::Reshape, {node}, attr::NewShape{operand.shape()}, known.followed);
  return node;
}

Tensor Tape::lasting(const Tensor& tensor) {
  if (!tensor.defined() || !is_borrowed(tensor)) return tensor;
  if (!records_all()) return retained(tensor);
  Tensor& copy = copies_[id_of(tensor)];
  if (!copy.defined()) copy = retained(tensor);
  return copy;
}

void Tape::keep(NodeId node, const Tensor& value) {
  if (!recording_.values[node].defined()) recording_.values[node] = lasting(value);
}

void Tape::watch(const tree::Leaf& leaf) {
  if (const Variable* variable = variable_in(leaf)) {
    lease.set_watched(variable->id(), true);
    return;
  }
  const Tensor value = leaf.value();
  if (Capture* capture = current_capture()) capture->note_watched(value);
  dropped_.erase(id_of(value));
  follow(value);
  lease.mark_shared(value);
  copies_.clear();
}

void Tape::stop_watching(const tree::Leaf& leaf) {
  if (const Variable* variable = variable_in(leaf)) {
    lease.set_watched(variable->id(), false);
    return;
  }
  const Tensor value = leaf.value();
  if (Capture* capture = current_capture()) capture->note_watched(value);
  dropped_.insert(id_of(value));
}

void Tape::note_read(uint64_t variable, bool trainable, const Tensor& value) {
  if (pauses > 0 || !lease.watches(variable, trainable)) return;
  recording_.reads[variable].push_back(follow(value));
  lease.mark(value);
}

void Tape::record_read(const Variable& variable, const Tensor& value) {
  note_read(variable.id(), variable.trainable(), value);
}

void Tape::record_hidden_use(uint64_t id, std::string_view by) {
  if (pauses == 0) recording_.hidden_uses.try_emplace(id, by);
}

void Tape::record_gap(const Tensor& result, const std::string& problem) {
  recording_.gaps.try_emplace(follow(result), problem);
  lease.mark(result);
}

bool Tape::is_from_another_thread(const Tensor& tensor) const {
  return lease.has_missed(tensor) && !recording_.node_of(tensor);
}

void Tape::check_for_hidden_input(NodeId step) {
  if (!value_read_problem) return;
  const Graph& graph = recording_.graph;
  const auto is_constant = [&](NodeId operand) {
    return !recording_.followed[operand] && is_inexact(graph[operand].type().dtype);
  };
  if (std::ranges::any_of(graph[step].operands, is_constant))
    recording_.gaps.try_emplace(step, *value_read_problem);
}

void Tape::require_no_gaps(List targets) const {
  for (const Tensor& target : targets) {
    if (is_from_another_thread(target)) fail<AutodiffError>("{}", computed_on_another_thread);
  }
  if (recording_.gaps.empty()) return;
  Mask needed(recording_.graph.size());
  for (const Tensor& target : targets) {
    if (const std::optional<NodeId> node = recording_.node_of(target)) needed[*node] = true;
  }
  for (NodeId id = recording_.graph.size(); id-- > 0;) {
    if (!needed[id] || !recording_.followed[id]) continue;
    if (const auto gap = recording_.gaps.find(id); gap != recording_.gaps.end())
      fail<AutodiffError>("{}", gap->second);
    for (const NodeId operand : recording_.graph[id].operands) needed[operand] = true;
  }
}

void Tape::record(Prim prim, List operands, const Attributes& attributes, List results) {
  if (pauses > 0) return;
  for (const Tensor& operand : operands) {
    if (is_from_another_thread(operand)) record_gap(operand, computed_on_another_thread);
  }
  if (has_several_results(prim)) {
    record_several(prim, operands, attributes, results);
    return;
  }
  SmallVector<Known, 4> known;
  Rule all;
  for (size_t i = 0; i < operands.size(); ++i) {
    known.push_back(find(operands[i]));
    const Rule* rule = known[i].followed ? find_rule(prim, i) : nullptr;
    if (rule) all = {rule->gradient, all.needs | rule->needs};
  }
  const bool followed = all.gradient && is_inexact(results[0].dtype());
  if (!followed && !records_all()) return;

  NodeIds nodes;
  for (size_t i = 0; i < operands.size(); ++i)
    nodes.push_back(operand_node(operands[i], known[i].node ? known[i] : find(operands[i])));
  const NodeId node = note_node(
      recording_.graph.add_checked(prim, nodes, attributes, type_of(results[0]), current_origin()),
      followed);
  if (!recording_.node_of(results[0])) recording_.nodes.set(id_of(results[0]), node);
  if (!followed || !options_.compute_gradients) return;
  lease.mark(results[0]);
  check_for_hidden_input(node);
  if (all.needs_result()) keep(node, results[0]);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (all.needs_operand(i)) keep(nodes[i], operands[i]);
  }
}

void Tape::record_several(Prim prim, List operands, const Attributes& attributes, List results) {
  Mask active;
  for (const Tensor& operand : operands)
    active.push_back(find(operand).followed && is_inexact(operand.dtype()));
  Mask reached(results.size());
  const auto* called = attributes.find<attr::Call>();
  const bool calls_region = called && !dynamic_cast<const ForeignOperation*>(called->callee.get());
  if (std::ranges::count(active, true) > 0) {
    for (size_t i = 0; i < results.size(); ++i) reached[i] = is_inexact(results[i].dtype());
    if (calls_region && options_.compute_gradients)
      reached = forward_part(*region_of(*called), active)->mask;
  }
  const bool followed = std::ranges::count(reached, true) > 0;
  if (!followed && !records_all()) return;

  // The backward pass finds a call's results right after it.
  NodeIds nodes;
  for (const Tensor& operand : operands) nodes.push_back(operand_node(operand, find(operand)));
  const NodeId call = add_node(prim, nodes, attributes, followed);
  if (followed) check_for_hidden_input(call);
  for (size_t i = 0; i < operands.size(); ++i) keep(nodes[i], operands[i]);
  for (size_t i = 0; i < results.size(); ++i) {
    const NodeId node = add_node(Prim::Result, {call}, attr::Result{i}, reached[i]);
    keep(node, results[i]);
    if (reached[i]) lease.mark(results[i]);
    // This overwrites any node that the result had, so that a foreign operation's rule replaces
    // whatever the tape recorded for it.
    if (reached[i] || records_all()) recording_.nodes.set(id_of(results[i]), node);
  }
}

void Tape::record_trace(OpTrace&& trace) {
  Recording::Listed& own =
      recording_.operations.emplace_back(std::move(trace), recording_.graph.size());
  const auto make_lasting = [&](auto&... lists) {
    (std::ranges::for_each(lists, [&](Tensor& tensor) { tensor = lasting(tensor); }), ...);
  };
  const auto borrows = [](const Tensor& input) { return input.defined() && is_borrowed(input); };
  if (std::ranges::none_of(own.inputs, borrows) && std::ranges::none_of(own.outputs, borrows))
    return;
  make_lasting(own.inputs, own.outputs);
  if (own.rest.steps) {
    const auto steps = std::make_shared<TraceSteps>(*own.rest.steps);
    for (TraceSteps::Step& step : steps->list) make_lasting(step.operands, step.results);
    own.rest.steps = steps;
  }
  copies_.clear();
}

void Tape::add_trace(const OpTrace& trace) {
  // A sink may deliver what a recording tape has just seen for itself.
  const auto& listed = recording_.operations;
  if (pauses > 0 || (attached && !listed.empty() && listed.back().rest.name == trace.name &&
                     std::ranges::equal(listed.back().outputs, trace.outputs, {}, id_of, id_of)))
    return;
  const auto add = [&](Prim prim, List operands, const Attributes& attributes, List results) {
    for (const Tensor& operand : operands) {
      const Source& source = state_of(operand).source;
      if (source.variable != 0 && !recording_.node_of(operand))
        note_read(source.variable, source.trainable, operand);
    }
    record(prim, operands, attributes, results);
  };
  if (trace.steps) {
    const OriginScope origin(trace.steps->origin);
    for (const auto& [prim, operands, attributes, results] : trace.steps->list)
      add(prim, operands, attributes, results);
  } else {
    add(Prim::Call, tensors_among(trace.inputs), ForeignOperation::call(trace), trace.outputs);
  }
  record_trace(OpTrace(trace));
}

RegionPointer Tape::prepare_call(const RegionPointer& region, const Mask& active) const {
  const auto forward = forward_part(*region, active);
  return forward->region ? forward->region : region;
}

void Tape::on_fallback() {
  for (Tensor& value : recording_.values) {
    if (value.defined()) value = unborrowed(value);
  }
  const Graph& graph = recording_.graph;
  const Shape symbols = used_symbols(graph);
  const Substitution hints(symbols, concrete(symbols));
  recording_.graph = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    return result.add_copy(graph[id], renamed, hints);
  });
}

}  // namespace gradfuse::detail
