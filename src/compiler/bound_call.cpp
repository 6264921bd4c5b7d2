#include "compiler/bound_call.h"

#include "core/tree.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/values.h"
#include "runtime/variables.h"

namespace gradfuse::detail {

BoundCall::BoundCall(const Arguments& arguments, const Signature& signature,
                     CompiledCore::Body body, const CaptureOptions& options, Closure* closure) {
  // In Python, garbage that has not been collected yet can hold tracers too. They must not become
  // outputs, so stored tracers are ignored if the body is known to have stored nothing.
  const auto may_have_stored = [&] { return !closure || closure->may_have_stored(); };
  if (closure) closure->watch();
  Capture capture(options);
  std::vector<NodeId> outputs;
  try {
    outputs = enter(arguments, signature, body, capture);
  } catch (const std::exception&) {
    if (may_have_stored()) capture.rescue();
    throw;
  }
  if (eager_result_) return;
  captured_ = capture.finish_script(std::move(outputs), may_have_stored());
  difference_ = capture.builder().difference();
}

std::vector<NodeId> BoundCall::enter(const Arguments& arguments, const Signature& signature,
                                     CompiledCore::Body body, Capture& capture) {
  const std::vector<tree::Leaf>& given = arguments.flat.leaves;
  tree::Flat tracers{{}, arguments.flat.structure};
  tracers.leaves.reserve(given.size());
  for (size_t leaf = 0; leaf < given.size(); ++leaf)
    tracers.leaves.push_back(capture.add_argument(leaf, signature.shape_of(leaf)));

  tree::Flat result = body(tracers);
  if (capture.fell_back()) {
    eager_result_ = std::move(result);
    return {};
  }
  require_defined(result.leaves, [&](size_t leaf) {
    return fmt::format("leaf {} of the result of {}", leaf, capture.name());
  });
  structure_ = std::move(result.structure);
  return place_results(result.leaves, tracers.leaves, capture);
}

std::vector<NodeId> BoundCall::place_results(Leaves results, Leaves arguments, Capture& capture) {
  using enum ResultLeaf::Kind;
  // For each node, 1 more than its position in `places`, or 0. Every call builds this, so it is
  // small.
  std::vector<uint32_t> by_node(capture.builder().size());
  SmallVector<ResultLeaf, 64> places;
  for (size_t leaf = 0; leaf < arguments.size(); ++leaf) {
    if (const Tensor* tensor = arguments[leaf].tensor()) {
      places.push_back({Argument, leaf});
      by_node[state_of(*tensor).node] = static_cast<uint32_t>(places.size());
    }
  }

  std::vector<NodeId> outputs;
  outputs.reserve(results.size());
  results_.reserve(results.size());
  for (const tree::Leaf& leaf : results) {
    if (leaf.variable() && !capture.owns(*leaf.variable())) {
      results_.push_back({Variable, capture.note_use(*leaf.variable())});
      continue;
    }
    const Tensor read = leaf.variable() ? leaf.value() : Tensor();
    if (const Tensor& value = leaf.variable() ? read : *leaf.tensor(); !is_tracer(value)) {
      results_.push_back({Outside, outside_results_.size()});
      outside_results_.push_back(value);
    } else {
      const NodeId node = capture.node_of(value);
      by_node.resize(capture.builder().size());
      if (by_node[node] == 0) {
        places.push_back({Output, outputs.size()});
        by_node[node] = static_cast<uint32_t>(places.size());
        outputs.push_back(node);
      }
      results_.push_back(places[by_node[node] - 1]);
    }
  }
  const std::span<const NodeId> checked = capture.results_to_check();
  outputs.insert(outputs.end(), checked.begin(), checked.end());
  return outputs;
}

Shape BoundCall::with_outer_symbols(Shape sizes) const {
  // Any further symbols belong to an outer capture, and are passed on unchanged.
  const Shape& symbols = region()->graph().symbols;
  sizes.append(symbols.begin() + sizes.size(), symbols.end());
  return sizes;
}

Tensors BoundCall::run_nodes(Leaves arguments, const Shape& sizes) const {
  const Graph graph = with_sizes(region()->graph(), {region()->graph().symbols, sizes});
  return captured_.feeds.feed(arguments, [&](std::span<const Tensor> inputs) {
    // Inside another capture, a guard may have shown sizes to be equal that differ in form.
    Tensors declared;
    for (const TensorType& type : input_types(graph))
      declared.push_back(with_shape(inputs[declared.size()], type.shape));
    return evaluate(graph, declared);
  });
}

tree::Flat BoundCall::run(const Arguments& arguments, Shape sizes, Way way) const {
  sizes = with_outer_symbols(std::move(sizes));
  const Leaves given = arguments.flat.leaves;
  Tensors outputs;
  try {
    std::optional<UndoLog> undo_log;  // A disabled function assigns at once.
    if (region()->host_calls() == HostCalls::WithEffects) undo_log.emplace();
    outputs = way == Way::AsRegion ? captured_.feeds.call(given, region(), sizes)
                                   : run_nodes(given, sizes);
  } catch (const Error&) {
    rescue(arguments, sizes);
    throw;
  }
  fill_stored(captured_.stored, outputs);

  tree::Flat result{{}, structure_};
  result.leaves.reserve(results_.size());
  for (const auto& [kind, position] : results_) {
    using enum ResultLeaf::Kind;
    switch (kind) {
      case Output: result.leaves.emplace_back(outputs[position]); break;
      case Argument: result.leaves.push_back(given[position]); break;
      case Outside: result.leaves.emplace_back(outside_results_[position]); break;
      case Variable:
        result.leaves.emplace_back(captured_.feeds.variables[position].in(given));
        break;
    }
  }
  return result;
}

void BoundCall::rescue(const Arguments& arguments, Shape sizes) const {
  if (captured_.stored.empty()) return;
  const Graph& graph = region()->graph();
  rescue_stored(captured_.stored,
                with_sizes(graph, {graph.symbols, with_outer_symbols(std::move(sizes))}),
                captured_.feeds, arguments.flat.leaves);
}

BoundCall BoundCall::lasting() const {
  BoundCall copy = *this;
  copy.captured_.stored.clear();
  for (Feeds::Outside& outside : copy.captured_.feeds.outside)
    outside.value = retained(outside.value);
  for (Tensor& result : copy.outside_results_) result = retained(result);
  return copy;
}

}  // namespace gradfuse::detail
