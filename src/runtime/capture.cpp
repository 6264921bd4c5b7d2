#include "runtime/capture.h"

#include <algorithm>

#include "core/cell.h"
#include "ir/passes.h"
#include "runtime/apply.h"
#include "runtime/values.h"

namespace gradfuse::detail {
namespace {

constexpr NodeId most_nodes = 1'024'000;
/// A function has dropped most stand-ins by the time that it has made this many more.
constexpr NodeId usual_lifetime = 64;

bool has_symbol(const Shape& symbols, const Dim& symbol) {
  return std::ranges::any_of(symbols, [&](const Dim& known) { return same(known, symbol); });
}

/// Where a guard shows that one of `symbols` equals another size, puts that size in its place, so
/// that the backend sees the two as one.
Graph apply_equalities(Graph graph, std::span<const Guard> guards, const Shape& symbols) {
  std::vector<Substitution> done;
  for (const Guard& guard : guards) {
    if (guard.relation != Guard::Relation::Equal || !guard.answer) continue;
    Shape sides = {guard.left, guard.right};
    for (const Substitution& earlier : done) sides = earlier(sides);
    if (!has_symbol(symbols, sides[0])) std::swap(sides[0], sides[1]);
    Shape others;
    collect_symbols(sides[1], others);
    if (!has_symbol(symbols, sides[0]) || has_symbol(others, sides[0])) continue;
    const Substitution& sizes = done.emplace_back(sides[0], sides[1]);
    graph = rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
      return result.add_copy(graph[id], renamed, sizes);
    });
  }
  return graph;
}

}  // namespace

Capture::Capture(CaptureOptions options)
    : options_(std::move(options)), level_{.outer = &current_level(), .capture = this} {
  per_thread<Levels>().current = &level_;
  capture_hooks = this;
}

Capture::~Capture() {
  per_thread<Levels>().current = level_.outer;
  capture_hooks = outer_capture();
}

Capture* Capture::outer_capture() const {
  return level_.outer->transparent ? nullptr : level_.outer->capture;
}

BackendPointer Capture::backend() const {
  if (options_.backend) return options_.backend;
  return outer_capture() ? outer_capture()->backend() : nullptr;
}

void Capture::add_guard(const Guard& guard) {
  const auto is_it = [&](const Guard& known) {
    return known.relation == guard.relation && same(known.left, guard.left) &&
           same(known.right, guard.right);
  };
  if (std::ranges::none_of(captured_.guards, is_it)) captured_.guards.push_back(guard);
}

void Capture::limit_to(uint64_t scope) {
  // Ids rise on one thread, so the larger one is the inner scope, which closes first.
  captured_.scope = std::max(captured_.scope, scope);
}

Tensor Capture::stand_in_for(NodeId node) {
  if (node >= most_nodes) {
    fail<compiler::GraphCaptureError>(
        "a capture can have at most {} nodes, but {} has more. Write a long loop with scan",
        most_nodes, options_.name);
  }
  stand_ins_.resize(captured_.graph.size());
  if (node >= usual_lifetime) forget_if_dropped(node - usual_lifetime);
  return stand_ins_[node] = make_stand_in(captured_.graph[node].type(), id(), node);
}

/// A fallback has to give values only to those that something else holds.
void Capture::forget_if_dropped(NodeId node) {
  const Prim prim = captured_.graph[node].prim;
  if (prim != Prim::Input && prim != Prim::Result &&
      Access::state(stand_ins_[node]).use_count() == 1)
    stand_ins_[node] = {};
}

Tensor Capture::add_input(const TensorType& type) {
  ++captured_.feeds.input_count;
  return stand_in_for(captured_.graph.add_input(type));
}

tree::Leaf Capture::add_argument(size_t leaf, const Shape& shape) {
  Feeds& feeds = captured_.feeds;
  const tree::Leaf& argument = options_.arguments[leaf];
  if (const Variable* variable = argument.variable()) {
    if (variable_uses_.try_emplace(variable->id(), variables_.size()).second) {
      feeds.variables.push_back({leaf, std::nullopt});
      variables_.emplace_back();
    }
    return make_proxy(*variable);
  }
  feeds.arguments.push_back({feeds.input_count, leaf});
  // Tapes know tensors by their ids, so they see one that is passed twice as the plain program
  // does.
  Tensor stand_in = add_input({argument.tensor()->dtype(), shape});
  Access::state(stand_in)->id = id_of(*argument.tensor());
  return stand_in;
}

void Capture::note_watched(const Tensor& tensor) {
  if (captured_.graph[node_of(tensor)].prim == Prim::Input) depend_on_identity();
}

void Capture::note_differentiated(const tree::Leaf& source) {
  if (const Variable* variable = source.variable(); variable && !cell_of(*variable).holder) {
    captured_.feeds.variables[note_use(*variable)].differentiated = true;
    if (Capture* outer = outer_capture(); outer && cell_of(*variable).made_in != id())
      outer->note_differentiated(source);
    return;
  }
  const std::vector<NodeId>& inputs = captured_.graph.inputs();
  const NodeId node = node_of(source.value());
  if (captured_.graph[node].prim != Prim::Input) return;
  captured_.feeds.differentiated.push_back(
      static_cast<size_t>(std::ranges::lower_bound(inputs, node) - inputs.begin()));
}

Tensors Capture::results_to_check() const {
  const Feeds& feeds = captured_.feeds;
  Tensors results;
  if (feeds.differentiated.empty() &&
      std::ranges::none_of(feeds.variables, &Feeds::VariableUse::differentiated))
    return results;
  const Graph& graph = captured_.graph;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim == Prim::Result && is_floating_point(graph[id].type().dtype) &&
        graph[graph[id].operands[0]].attributes().callee->reach() != Reach::Nothing) {
      results.push_back(stand_ins_[id]);
    }
  }
  return results;
}

void Capture::note_hidden_use(uint64_t id) {
  for (Capture* capture = current_capture(); capture; capture = capture->outer_capture())
    capture->captured_.feeds.hidden.insert(id);
  announce_hidden_use(id, "disable_capture");
}

NodeId Capture::node_of(const Tensor& tensor) {
  const TensorState& state = state_of(tensor);
  if (state.capture == id()) return state.node;
  if (const auto found = outside_.find(Access::state(tensor)); found != outside_.end())
    return found->second;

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
  for (const auto& watcher : watchers_) {
    if (watcher->saw_made(tensor)) std::ranges::for_each(watcher->origins(tensor), note_hidden_use);
  }
  captured_.feeds.outside.push_back({captured_.feeds.input_count, retained(tensor)});
  return outside_[Access::state(tensor)] = state_of(add_input(state.type)).node;
}

NodeIds Capture::nodes_of(std::span<const Tensor> tensors) {
  NodeIds nodes;
  for (const Tensor& tensor : tensors) nodes.push_back(node_of(tensor));
  return nodes;
}

Tensor Capture::add(Prim prim, std::span<const Tensor> operands, const Attributes& attributes) {
  return stand_in_for(captured_.graph.add(prim, nodes_of(operands), attributes, current_origin()));
}

Tensors Capture::add_call(std::span<const Tensor> inputs, const Attributes& attributes) {
  Graph& graph = captured_.graph;
  const NodeId call = graph.add(Prim::Call, nodes_of(inputs), attributes, current_origin());
  Tensors results;
  for (size_t i = 0; i < attributes.callee->graph().outputs.size(); ++i) {
    results.push_back(stand_in_for(graph.add(Prim::Result, {call}, {.axes = i})));
  }
  return results;
}

bool Capture::owns(const Variable& variable) const {
  return cell_of(variable).made_in == id() && !cell_of(variable).target;
}

size_t Capture::note_use(const Variable& variable) {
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
  if (owns(variable)) return load(cell_of(variable));
  const size_t use = note_use(variable);
  VariableState& state = variables_[use];
  if (!state.first_read.defined()) {
    captured_.feeds.variables[use].input = captured_.feeds.input_count;
    state.first_read = add_input(cell_of(variable).type);
  }
  if (!state.assigned.defined()) return state.first_read;
  if (cell_of(variable).holder) return state.assigned;
  return add(Prim::Reassigned, std::array{state.assigned, state.first_read}, {});
}

void Capture::assign(const Variable& variable, const Tensor& value) {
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
    add_input({int64});
    add_input({int64});
  }
  const auto input = [&](size_t i) {
    return stand_ins_[captured_.graph.inputs()[draws->input + i]];
  };
  const Tensor before = constant({int64}, std::exchange(draws->count, draws->count + count));
  return {input(0), apply(Prim::Add, {input(1), before})};
}

std::vector<NodeId> Capture::assigned_nodes() {
  std::vector<NodeId> nodes;
  for (const VariableState& state : variables_) {
    if (state.assigned.defined()) nodes.push_back(node_of(state.assigned));
  }
  return nodes;
}

Captured Capture::finish(std::span<const Tensor> results, const Shape& symbols) {
  if (std::ranges::any_of(own_generators_, [](const auto& own) { return !own.expired(); })) {
    fail<compiler::GraphCaptureError>(
        "{} made a generator that outlives the call, whose draws would be the same in each one. "
        "Make it outside",
        options_.name);
  }
  Graph& graph = captured_.graph;
  for (const Tensor& result : results) graph.outputs.push_back(node_of(result));
  for (const NodeId node : assigned_nodes()) graph.outputs.push_back(node);

  graph.symbols = symbols;
  for (const Dim& symbol : used_symbols(graph)) collect_symbols(symbol, graph.symbols);
  for (const Guard& guard : captured_.guards)
    collect_symbols(guard.left - guard.right, graph.symbols);
  if (graph.symbols.size() > symbols.size()) limit_to(level_.outer->id);
  graph = remove_dead_nodes(apply_equalities(std::move(graph), captured_.guards, symbols));
  return std::move(captured_);
}

RegionPointer Capture::finish_closed(std::span<const Tensor> results, const Shape& symbols,
                                     BackendPointer backend) {
  Captured captured = finish(results, symbols);
  if (!captured.guards.empty() || !captured.feeds.outside.empty()) {
    fail("internal error: {} depends on more than its inputs", options_.name);
  }
  return std::make_shared<const Region>(options_.name, std::move(captured.graph),
                                        std::move(backend));
}

}  // namespace gradfuse::detail
