#include "autodiff/tape.h"

#include <algorithm>

#include "autodiff/call_rule.h"
#include "autodiff/rules.h"
#include "core/cell.h"
#include "core/tree.h"
#include "ir/passes.h"
#include "runtime/capture.h"

namespace gradfuse {
namespace detail {

std::shared_ptr<Tape> Tape::open(const TapeOptions& options) {
  auto tape = std::make_shared<Tape>();
  tape->options_ = options;
  attach(tape);
  return tape;
}

void Tape::check_owner() const {
  if (level_ != current_level().id) {
    fail<AutodiffError>(
        "a tape belongs to the thread and the capture that opened it, but was used from another");
  }
}

NodeId Tape::add_node(Prim prim, const NodeIds& operands, const Attributes& attributes) {
  const NodeId node = recording_.graph.add(prim, operands, attributes, current_origin());
  recording_.values.emplace_back();
  return node;
}

NodeId Tape::add_input(const Tensor& tensor) {
  return add_node(Prim::Input, {}, {.dtype = tensor.dtype(), .sizes = tensor.shape()});
}

NodeId Tape::follow(const Tensor& tensor) {
  if (!recording_.followed.contains(id_of(tensor))) {
    recording_.followed.emplace(id_of(tensor), add_input(tensor));
  }
  return recording_.followed[id_of(tensor)];
}

bool Tape::follows(const Tensor& tensor) const {
  return !paused_ && recording_.followed.contains(id_of(tensor));
}

NodeIds Tape::nodes_of(const tree::Leaf& leaf) const {
  if (const Variable* variable = leaf.variable(); variable && !cell_of(*variable).holder) {
    const auto reads = recording_.reads.find(variable->id());
    return reads == recording_.reads.end() ? NodeIds() : reads->second;
  }
  const auto found = recording_.followed.find(id_of(leaf.value()));
  return found == recording_.followed.end() ? NodeIds() : NodeIds{found->second};
}

NodeIds Tape::operand_nodes(std::span<const Tensor> operands) {
  NodeIds nodes;
  for (const Tensor& x : operands) {
    NodeId node = follows(x) ? follow(x) : add_input(x);
    // A tensor that is passed twice to a capture has other symbols each time.
    if (!same(recording_.graph[node].type.shape, x.shape()))
      node = add_node(Prim::Reshape, {node}, {.sizes = x.shape()});
    nodes.push_back(node);
  }
  return nodes;
}

void Tape::keep(NodeId node, const Tensor& value) {
  if (!recording_.values[node].defined()) recording_.values[node] = retained(value);
}

void Tape::watch(const tree::Leaf& leaf) {
  const Variable* variable = leaf.variable();
  if (variable && !cell_of(*variable).holder) {
    watched_variables_.insert(variable->id());
  } else {
    const Tensor value = leaf.value();
    if (Capture* capture = current_capture()) capture->note_watched(value);
    follow(value);
  }
}

void Tape::record_read(const Variable& variable, const Tensor& value) {
  const bool watched = (options_.watch_variables && variable.trainable()) ||
                       watched_variables_.contains(variable.id());
  if (watched && !paused_) recording_.reads[variable.id()].push_back(follow(value));
}

void Tape::record_hidden_use(uint64_t id, std::string_view by) {
  if (!paused_) recording_.hidden_uses.try_emplace(id, by);
}

void Tape::record(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
                  std::span<const Tensor> results) {
  if (prim == Prim::Call) {
    record_call(operands, attributes, results);
    return;
  }
  Rule all;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Rule* rule = find_rule(prim, i);
    if (rule && follows(operands[i])) all = {rule->gradient, all.needs | rule->needs};
  }
  if (!all.gradient || !is_floating_point(results[0].dtype())) return;

  const NodeIds nodes = operand_nodes(operands);
  const NodeId node = add_node(prim, nodes, attributes);
  recording_.followed.emplace(id_of(results[0]), node);
  if (all.needs_result()) keep(node, results[0]);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (all.needs_operand(i)) keep(nodes[i], operands[i]);
  }
}

void Tape::record_call(std::span<const Tensor> operands, const Attributes& attributes,
                       std::span<const Tensor> results) {
  Mask active;
  for (const Tensor& operand : operands) active.push_back(follows(operand));
  if (std::ranges::count(active, true) == 0) return;
  const auto forward = forward_part(*region_of(attributes), active);
  if (std::ranges::count(forward->mask, true) == 0) return;

  // The backward pass finds a call's results right after it.
  const NodeIds nodes = operand_nodes(operands);
  const NodeId call = add_node(Prim::Call, nodes, attributes);
  for (size_t i = 0; i < operands.size(); ++i) keep(nodes[i], operands[i]);
  for (size_t i = 0; i < results.size(); ++i) {
    const NodeId node = add_node(Prim::Result, {call}, {.axes = i});
    keep(node, results[i]);
    if (forward->mask[i]) recording_.followed.emplace(id_of(results[i]), node);
  }
}

RegionPointer Tape::prepare_call(const RegionPointer& region, const Mask& active) const {
  const auto forward = forward_part(*region, active);
  return forward->region ? forward->region : region;
}

void Tape::on_fallback() {
  for (Tensor& value : recording_.values) {
    if (value.defined()) value = retained(value);
  }
  const Graph& graph = recording_.graph;
  const Shape symbols = used_symbols(graph);
  const Substitution hints(symbols, concrete(symbols));
  recording_.graph = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    return result.add_copy(graph[id], renamed, hints);
  });
}

}  // namespace detail

using namespace detail;

namespace {

Tape& owned_tape(const std::shared_ptr<Tape>& tape) {
  if (!tape) fail<AutodiffError>("needs a tape, but got a moved-from one");
  tape->check_owner();
  return *tape;
}

}  // namespace

GradientTape::GradientTape(const TapeOptions& options) : state_(Tape::open(options)) {}

GradientTape& GradientTape::operator=(GradientTape&& other) noexcept {
  const GradientTape replaced(std::move(*this));
  state_ = std::move(other.state_);
  return *this;
}

GradientTape::~GradientTape() {
  if (state_) detach_recorder(*state_);
}

void GradientTape::stop() {
  const OpScope op("stop", Location());
  detach_recorder(owned_tape(state_));
}

void GradientTape::watch_leaves(std::span<const tree::Leaf> leaves, Location where) {
  const OpScope op("watch", where);
  Tape& tape = owned_tape(state_);
  for (const tree::Leaf& leaf : leaves) {
    if (is_floating_point(type_of_leaf(leaf).dtype)) tape.watch(leaf);
  }
}

tree::Flat GradientTape::gradient_flat(std::span<const tree::Leaf> targets, WriteTrees sources,
                                       const GradientOptions& options, Location where) {
  const OpScope op("gradient", where);
  tree::Flat flat = flatten_written(sources);
  flat.leaves = owned_tape(state_).gradient(targets, flat.leaves, sources, options);
  return flat;
}

}  // namespace gradfuse
