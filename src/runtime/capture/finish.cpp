// How a capture ends, when its function has returned or raised.

#include <algorithm>

#include "ir/passes.h"
#include "runtime/capture/capture.h"
#include "runtime/isolation.h"

namespace gradfuse::detail {
namespace {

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

NodeId node_in_capture(const Tensor& tracer) { return state_of(tracer).node; }

}  // namespace

void Capture::require_no_own_generator() const {
  if (std::ranges::any_of(own_generators_, [](const auto& own) { return !own.expired(); })) {
    fail<compiler::GraphCaptureError>(
        "{} made a generator that outlives the call, whose draws would be the same in each one. "
        "Make it outside",
        options_.name);
  }
}

Graph Capture::finished(Graph graph, const Shape& symbols) const {
  graph.symbols = symbols;
  for (const Dim& symbol : used_symbols(graph)) collect_symbols(symbol, graph.symbols);
  for (const Guard& guard : captured_.guards)
    collect_symbols(guard.left - guard.right, graph.symbols);
  return remove_dead_nodes(apply_equalities(std::move(graph), captured_.guards, symbols));
}

std::vector<Tensor> Capture::take_stored() {
  variables_.clear();
  draw_inputs_.clear();
  level_.recorders.clear();
  return tracers_.take_held();
}

void Capture::rescue() {
  std::vector<Tensor> tracers = take_stored();
  if (tracers.empty() || fell_back() || builder_.size() > most_nodes) return;
  Graph graph = builder_.copy_graph(current_sizes_);
  std::vector<StoredTensor> stored;
  for (Tensor& tracer : tracers) {
    graph.outputs.push_back(node_in_capture(tracer));
    stored.push_back({std::move(tracer), stored.size()});
  }
  const AtLevel outside(*level_.outer);
  rescue_stored(stored, graph, captured_.feeds, options_.arguments);
}

Captured Capture::finish_script(std::vector<NodeId> results, bool fills_stored) {
  require_no_own_generator();
  Outputs outputs{std::move(results), {}, assigned_nodes()};
  for (Tensor& tracer : fills_stored ? take_stored() : std::vector<Tensor>()) {
    // A stored tracer that is not also a result gets its final position below, once the script is
    // known.
    const auto output = static_cast<size_t>(
        std::ranges::find(outputs.results, node_in_capture(tracer)) - outputs.results.begin());
    if (output == outputs.results.size()) outputs.stored.push_back(node_in_capture(tracer));
    captured_.stored.push_back({std::move(tracer), output});
  }
  std::ranges::sort(outputs.stored);
  outputs.stored.erase(std::ranges::unique(outputs.stored).begin(), outputs.stored.end());

  const Shape& symbols = options_.scripts->symbols;
  captured_.script = builder_.finish(std::move(outputs), [&](Graph graph) {
    graph = finished(std::move(graph), symbols);
    graph.steady = captured_.feeds.steady_inputs();
    return std::make_shared<const Region>(options_.name, std::move(graph), options_.backend);
  });
  const Script& script = *captured_.script;
  if (script.region->graph().symbols.size() > symbols.size()) limit_to(level_.outer->id);

  const std::vector<NodeId>& stored = script.outputs.stored;
  for (auto& [tracer, output] : captured_.stored) {
    if (output < script.outputs.results.size()) continue;
    output += static_cast<size_t>(std::ranges::lower_bound(stored, node_in_capture(tracer)) -
                                  stored.begin());
  }
  for (const NodeId scalar : script.scalars) {
    Tensor value = make_constant({builder_[scalar].type().dtype}, builder_.value_of(scalar));
    Access::state(value)->source.number = true;
    captured_.feeds.outside.push_back({captured_.feeds.input_count++, std::move(value)});
  }
  return std::move(captured_);
}

Captured Capture::finish(std::span<const Tensor> results, const Shape& symbols) {
  require_no_own_generator();
  const NodeIds nodes = nodes_of(results);
  const std::vector<NodeId> assigned = assigned_nodes();
  Graph graph = builder_.take_graph();
  graph.outputs.assign(nodes.begin(), nodes.end());
  graph.outputs.insert(graph.outputs.end(), assigned.begin(), assigned.end());
  captured_.graph = finished(std::move(graph), symbols);
  return std::move(captured_);
}

RegionPointer Capture::finish_closed(std::span<const Tensor> results, const Shape& symbols,
                                     BackendPointer backend, const NamedComposite* composite) {
  Captured captured = finish(results, symbols);
  if (!captured.guards.empty() || !captured.feeds.outside.empty()) {
    fail("internal error: {} depends on more than its inputs", options_.name);
  }
  return std::make_shared<const Region>(options_.name, std::move(captured.graph),
                                        std::move(backend),
                                        composite ? std::optional(*composite) : std::nullopt);
}

}  // namespace gradfuse::detail
