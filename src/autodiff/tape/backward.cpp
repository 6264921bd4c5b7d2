#include <algorithm>

#include "autodiff/rules/call_rule.h"
#include "autodiff/sweep.h"
#include "autodiff/tape/foreign_operation.h"
#include "autodiff/tape/recording_key.h"
#include "autodiff/tape/tape.h"
#include "core/cell.h"
#include "core/gpu/placement.h"
#include "core/tree.h"
#include "runtime/capture/memo.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {

/// One backward pass over a tape. While it lasts, the tape records if and only if the result is to
/// be differentiated again.
class Tape::Backward {
 public:
  Backward(Tape& tape, WriteTrees names, bool create_graph, Unreached unreached)
      : tape_(tape),
        recording_(tape.recording_),
        names_(names),
        create_graph_(create_graph),
        unreached_(unreached),
        links_results_(tape.transform_id == 0 && (tape.attached || create_graph)),
        pauses_before_(std::exchange(tape.pauses, create_graph ? 0 : 1)) {
    if (create_graph) attachment_.emplace(tape);
  }
  Backward(const Backward&) = delete;
  Backward& operator=(const Backward&) = delete;
  ~Backward() { tape_.pauses = pauses_before_; }

  std::vector<tree::Leaf> run(std::span<const Tensor> targets, std::span<const tree::Leaf> sources,
                              std::span<const Tensor> seeds) {
    const NodeId end = recording_.graph.size();
    find_sources(sources, end);
    check_hidden_uses(sources);
    for (size_t i = 0; i < targets.size(); ++i) {
      if (is_seeded(targets, seeds, i))
        std::ranges::copy(recording_.followed_nodes(targets[i]), std::back_inserter(targets_));
    }
    const auto write_key = [&](MemoKey& key) {
      key.add_name("backward");
      key.add(static_cast<int64_t>(unreached_));
      key.add(int64_t{tape_.transform_id == 0});
      add_recording(key, recording_, targets, sources);
      for (const Tensor& seed : seeds) add_tensor(key, seed);
    };
    const Tensors found = memoized(write_key, [&] {
      gradients_.resize(end);
      linked_.resize(end);
      seed(targets, seeds);
      for (NodeId id = end; id-- > 0;) {
        if (active_[id]) pull_back(id);
      }
      Tensors results;
      for (size_t i = 0; i < sources.size(); ++i) results.push_back(result_for(i, sources[i]));
      return results;
    });
    for (const Tensor& result : found) {
      if (links_results_ && result.defined()) link(result);
    }
    return {found.begin(), found.end()};
  }

 private:
  static bool is_seeded(std::span<const Tensor> targets, std::span<const Tensor> seeds, size_t i) {
    return (seeds.empty() || seeds[i].defined()) && is_inexact(targets[i].dtype());
  }

  void find_sources(std::span<const tree::Leaf> sources, NodeId end) {
    is_source_.resize(end);
    for (const tree::Leaf& source : sources) {
      source_nodes_.push_back(recording_.followed_nodes(source));
      for (const NodeId node : source_nodes_.back()) is_source_[node] = true;
    }
    active_ = is_source_;
    for (NodeId id = 0; id < end; ++id) {
      // If a source is a call's output, the call's other outputs may depend on it. Making the call
      // active lets `check_output_source` find that case.
      const Node& node = recording_.graph[id];
      if (is_source_[id] && node.prim == Prim::Result) active_[node.operands[0]] = true;
    }
    for (NodeId id = 0; id < end; ++id) {
      if (recording_.followed[id] &&
          (has_active_operand(recording_.graph[id], active_) || active_link(id)))
        active_[id] = true;
    }
  }

  /// Raises if an opaque function closed over something that is being differentiated, since the
  /// gradient would miss that use. Under capture the function may not have run yet, so the sources
  /// are noted for each call of the graph to check.
  void check_hidden_uses(std::span<const tree::Leaf> sources) const {
    if (Capture* capture = current_capture()) {
      for (const tree::Leaf& source : sources) capture->note_differentiated(source);
    }
    for (const auto& [id, name] : recording_.hidden_uses) {
      const std::optional<NodeId> node = recording_.nodes.find(id);
      if (node ? active_[*node] : std::ranges::count(sources, id, id_of_leaf) > 0)
        raise_closed_over(name);
    }
  }

  /// The node's link, if it is an earlier gradient of something that depends on the sources.
  const Recording::Link* active_link(NodeId id) const {
    const auto link = recording_.links.find(id);
    if (link == recording_.links.end()) return nullptr;
    const auto is_active = [&](NodeId target) { return active_[target]; };
    return std::ranges::any_of(link->second.targets, is_active) ? &link->second : nullptr;
  }

  void seed(std::span<const Tensor> targets, std::span<const Tensor> seeds) {
    for (size_t i = 0; i < targets.size(); ++i) {
      if (!is_seeded(targets, seeds, i)) continue;
      for (const NodeId node : recording_.followed_nodes(targets[i])) {
        const TensorType own = recording_.graph[node].type();
        accumulate(gradients_[node],
                   seeds.empty() ? constant(own, true) : with_shape(seeds[i], own.shape));
      }
    }
    if (targets_.empty() && tape_.transform_id == 0) {
      fail<AutodiffError>(
          "the tape recorded no target. A target must be floating-point, and be computed from a "
          "watched tensor or a trainable variable while the tape is recording");
    }
  }

  void pull_back(NodeId id) {
    const Prim prim = recording_.graph[id].prim;
    if (partial_.has(id)) {
      const Node node = recording_.graph[id];
      if (!is_source_[id] && !active_link(id)) partial_.pass_on(node, id);
      const OriginScope scope(backward_origin(node));
      partial_.settle(id, node.type(), gradients_[id]);
    }
    if (has_several_results(prim)) pull_back_results(id);
    if (prim == Prim::Result || !gradients_[id].defined()) return;
    if (const Recording::Link* link = active_link(id)) follow_link(*link);
    pull_back_node(recording_.graph, id, recording_.values, active_, gradients_, partial_);
    if (!is_source_[id]) gradients_[id] = {};
  }

  /// Marks everything that an earlier gradient's targets depend on as reached. The gradient counts
  /// as depending on those too, even if its derivative is zero, so they are not reported as unused.
  void follow_link(const Recording::Link& link) {
    if (link.severed) {
      fail<AutodiffError>(
          "the target depends on an earlier gradient whose backward pass was not recorded. Compute "
          "that one with create_graph, or detach it");
    }
    if (std::ranges::all_of(link.targets, [&](NodeId node) { return linked_[node]; })) return;
    for (const NodeId target : link.targets) linked_[target] = true;
    for (auto id = static_cast<NodeId>(linked_.size()); id-- > 0;) {
      if (!linked_[id] || !recording_.followed[id]) continue;
      for (const NodeId operand : recording_.graph[id].operands) linked_[operand] = true;
    }
  }

  void pull_back_results(NodeId id) {
    const Node call = recording_.graph[id];
    const auto* foreign = dynamic_cast<const ForeignOperation*>(call.callee());
    const auto outputs = static_cast<NodeId>(call.result_count());
    Mask active;
    Tensors operands;
    for (const NodeId operand : call.operands) {
      active.push_back(active_[operand]);
      operands.push_back(recording_.values[operand]);
    }
    Tensors results;
    Tensors seeds;
    for (NodeId node = id + 1; node <= id + outputs; ++node) {
      results.push_back(recording_.values[node]);
      seeds.push_back(is_source_[node] ? gradients_[node] : std::move(gradients_[node]));
    }
    const Mask seeded = defined_among(seeds);
    if (std::ranges::count(seeded, true) == 0) return;
    for (NodeId output = 0; output < outputs; ++output) {
      if (call.callee() && !foreign && is_source_[id + 1 + output])
        check_output_source(*region_of(call.as<attr::Call>()), id + 1 + output, output, seeded);
    }
    if (std::ranges::count(active, true) == 0) return;

    const OriginScope scope(backward_origin(call));
    const Tensors found = foreign ? foreign->pull_back(operands, results, seeds)
                                  : pull_back_several(call, operands, results, active, seeds);
    for (size_t i = 0; i < found.size(); ++i) {
      if (active[i] && found[i].defined()) accumulate(gradients_[call.operands[i]], found[i]);
    }
  }

  /// The tape sees a call as one step, so it would miss a path from one output to another.
  void check_output_source(const Region& region, NodeId node, size_t output,
                           const Mask& seeded) const {
    if (!feeds_another_output(region, output, seeded)) return;
    const auto is_it = [&](const NodeIds& nodes) { return std::ranges::count(nodes, node) > 0; };
    const auto source = std::ranges::find_if(source_nodes_, is_it) - source_nodes_.begin();
    fail<AutodiffError>(
        "{} is an output of {} that feeds another of its outputs. Split the function there, or "
        "take the gradient inside it",
        name_leaf("source", names_, static_cast<size_t>(source)), region.name());
  }

  Tensor result_for(size_t position, const tree::Leaf& source) {
    Tensor total;
    bool reached = false;
    for (const NodeId node : source_nodes_[position]) {
      if (gradients_[node].defined()) accumulate(total, gradients_[node]);
      reached = reached || total.defined() || linked_[node];
    }
    if (!reached && unreached_ == Unreached::Undefined) return {};
    if (!reached && unreached_ == Unreached::Raises) {
      fail<AutodiffError>(
          "the targets do not depend on {} ({}), as far as the tape has recorded. Watch it before "
          "it is used, or set allow_unused for zeros",
          name_leaf("source", names_, position), type_of_leaf(source));
    }
    const Device device = type_of_leaf(source).device;
    const DeviceScope scope(device);
    return placed(
        apply(Prim::Contiguous, {total.defined() ? total : constant(type_of_leaf(source), false)}),
        device);
  }

  void link(const Tensor& result) {
    // Follow the gradient even if it is a constant, so that it can be the target of another
    // backward pass.
    if (const std::optional<NodeId> node = recording_.node_of(result))
      recording_.followed[*node] = true;
    recording_.links[tape_.follow(result)] = {targets_, !create_graph_};
  }

  Tape& tape_;
  Recording& recording_;
  WriteTrees names_;
  bool create_graph_;
  Unreached unreached_;
  bool links_results_;
  int pauses_before_;
  std::optional<Attachment> attachment_;
  std::vector<NodeIds> source_nodes_;
  NodeIds targets_;
  // By node.
  Mask is_source_, active_, linked_;
  std::vector<Tensor> gradients_;
  PartialGradients partial_;
};

std::vector<tree::Leaf> Tape::gradient(std::span<const tree::Leaf> targets,
                                       std::span<const tree::Leaf> sources,
                                       WriteTrees named_sources, const GradientOptions& options) {
  if (!options_.compute_gradients)
    fail<AutodiffError>(
        "needs a tape that computes gradients, but this one was made with compute_gradients false");
  require_floating_sources(sources, named_sources);
  Tensors values;
  for (const tree::Leaf& target : targets) values.push_back(target.value());
  const Tensor& seed = options.seed;
  if (seed.defined() && targets.size() != 1)
    fail<AutodiffError>("a seed needs exactly one target, but got {}", targets.size());
  if (seed.defined() && (seed.dtype() != values[0].dtype() || seed.shape() != values[0].shape())) {
    fail<ShapeError>("the seed must be a {}, as its target is, but got {}", type_of(values[0]),
                     type_of(seed));
  }
  return Backward(*this, named_sources, options.create_graph,
                  options.allow_unused ? Unreached::Zeros : Unreached::Raises)
      .run(values, sources, {&seed, seed.defined() ? 1U : 0U});
}

Tensors Tape::pull_back(std::span<const Tensor> targets, std::span<const tree::Leaf> sources,
                        std::span<const Tensor> seeds, Unreached unreached) {
  // With unused sources allowed, no message needs their names.
  const auto no_names = [](TreeWriter&) {};

  Tensors gradients;
  for (const tree::Leaf& leaf :
       Backward(*this, no_names, /*create_graph=*/false, unreached).run(targets, sources, seeds))
    gradients.push_back(leaf.value());
  return gradients;
}

void require_floating_sources(std::span<const tree::Leaf> sources, WriteTrees names) {
  for (size_t i = 0; i < sources.size(); ++i) {
    if (!is_inexact(type_of_leaf(sources[i]).dtype)) {
      fail<AutodiffError>("{} must be floating-point, but got {}", name_leaf("source", names, i),
                          type_of_leaf(sources[i]));
    }
  }
}

}  // namespace gradfuse::detail
