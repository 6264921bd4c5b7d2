#pragma once

#include <gradfuse/gradfuse.h>

#include <iostream>
#include <map>

/// A whole backend. It prints how often each primitive occurs, and runs the graph node by node.
inline gradfuse::compiler::Runner counting_backend(
    const gradfuse::compiler::Graph& graph, const std::vector<gradfuse::Tensor>& /*example_inputs*/,
    const gradfuse::compiler::Options& /*options*/) {
  std::map<std::string, int> counts;
  for (const gradfuse::compiler::Node& node : graph.nodes()) ++counts[node.op];
  std::cout << "a graph of";
  for (const auto& [op, count] : counts) std::cout << "  " << count << " " << op;
  std::cout << "\n";
  return [graph](const std::vector<gradfuse::Tensor>& inputs) { return graph.run(inputs); };
}
