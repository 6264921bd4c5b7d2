#include "compiler/specialization.h"

#include "runtime/apply.h"
#include "runtime/values.h"

namespace gradfuse::detail {
namespace {

/// Inside another capture, a guard may have shown sizes to be equal that the types still tell
/// apart.
Tensors call_with_declared_shapes(const RegionPointer& region, std::span<const Tensor> inputs,
                                  const Shape& sizes) {
  const Graph& graph = region->graph();
  const Substitution bound(graph.symbols, sizes);
  Tensors declared;
  for (size_t i = 0; i < inputs.size(); ++i) {
    declared.push_back(with_shape(inputs[i], bound(graph[graph.inputs()[i]].type.shape)));
  }
  return call(region, declared, sizes);
}

}  // namespace

std::optional<tree::Flat> Specialization::capture(const Arguments& arguments,
                                                  CompiledCore::Body body,
                                                  const CaptureOptions& options,
                                                  const Backend& backend) {
  Capture capture(options);
  tree::Flat stand_ins{{}, arguments.flat.structure};
  for (size_t leaf = 0; leaf < arguments.flat.leaves.size(); ++leaf) {
    stand_ins.leaves.push_back(capture.add_argument(leaf, signature_.shape_of(leaf)));
  }
  tree::Flat result = body(stand_ins);
  if (capture.fell_back()) return result;

  Tensors outputs;
  for (const tree::Leaf& leaf : result.leaves) {
    if (leaf.variable() && !capture.owns(*leaf.variable())) {
      results_.emplace_back(capture.note_use(*leaf.variable()));
    } else {
      results_.emplace_back();
      outputs.push_back(leaf.value());
    }
  }
  Captured captured = capture.finish(outputs, signature_.symbols());
  if (logs(LogTopic::Graph))
    write_log(fmt::format("graph of {}:\n{}", options.name, captured.graph));
  signature_.restrict_to(std::move(captured.guards), captured.feeds);
  region_ = std::make_shared<const Region>(options.name, std::move(captured.graph), backend);
  feeds_ = std::move(captured.feeds);
  scope_ = captured.scope;
  structure_ = std::move(result.structure);
  return std::nullopt;
}

tree::Flat Specialization::run(const Arguments& arguments, Shape sizes) const {
  // The symbols of an outer capture stand for themselves.
  const Shape& symbols = region_->graph().symbols;
  sizes.append(symbols.begin() + sizes.size(), symbols.end());
  Tensors outputs = feeds_.feed(arguments.flat.leaves, [&](std::span<const Tensor> inputs) {
    return current_capture() ? call_with_declared_shapes(region_, inputs, sizes)
                             : call(region_, inputs, sizes);
  });

  tree::Flat result{{}, structure_};
  result.leaves.reserve(results_.size());
  Tensor* next = outputs.begin();
  for (const ResultLeaf& variable : results_) {
    if (variable) {
      result.leaves.emplace_back(feeds_.variables[*variable].in(arguments.flat.leaves));
    } else {
      result.leaves.emplace_back(std::move(*next++));
    }
  }
  return result;
}

}  // namespace gradfuse::detail
