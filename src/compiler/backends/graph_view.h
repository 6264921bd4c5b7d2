#pragma once

#include <gradfuse/backends.h>

#include "ir/backend.h"

namespace gradfuse::detail {

/// What is behind a public `Graph`.
struct GraphView {
  Graph graph;
  std::vector<Tensor> example_inputs;
  std::vector<compiler::Node> nodes = {};
  std::vector<std::string> inputs = {}, outputs = {};
};

/// `graph` must be flattened.
compiler::Graph make_graph_view(Graph graph, std::vector<Tensor> example_inputs = {});

/// Whether each symbol that it uses is the size of an input's axis, so that inputs alone are enough
/// to run it.
bool inputs_give_all_sizes(const Graph& graph);

compiler::Runner runner_of(const compiler::Graph& graph, const Backend& backend);

}  // namespace gradfuse::detail
