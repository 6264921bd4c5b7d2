#pragma once

#include <gradfuse/tape.h>

#include <map>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/recorder.h"

namespace gradfuse::detail {

/// What a tape has recorded: a graph, and the values that its rules need.
struct Recording {
  /// Marks a node as a gradient that this tape computed.
  struct Link {
    NodeIds targets;
    /// Whether its backward pass was not recorded, so that it cannot be differentiated.
    bool severed;
  };

  Graph graph;
  /// By node. Undefined where no rule needs the value.
  std::vector<Tensor> values;
  /// The tensors that are watched or computed from watched ones, by id.
  std::unordered_map<uint64_t, NodeId> followed;
  /// The watched reads of each variable, by its id.
  std::unordered_map<uint64_t, NodeIds> reads;
  std::map<NodeId, Link> links;
  /// The name of an opaque function that closed over the tensor or variable with each id.
  std::map<uint64_t, std::string> hidden_uses;
};

/// Records the operations that a gradient can flow through.
class Tape final : public Recorder, public std::enable_shared_from_this<Tape> {
 public:
  static std::shared_ptr<Tape> open(const TapeOptions& options);

  /// Raises unless the caller is on the thread and in the capture that opened the tape.
  void check_owner() const;
  /// The leaf must be floating-point.
  void watch(const tree::Leaf& leaf);
  std::vector<tree::Leaf> gradient(std::span<const tree::Leaf> targets,
                                   std::span<const tree::Leaf> sources, WriteTrees named_sources,
                                   const GradientOptions& options);

  /// For a transform's tape. Each list has an entry for each target or source, undefined for a
  /// zero.
  Tensors pull_back(std::span<const Tensor> targets, std::span<const tree::Leaf> sources,
                    std::span<const Tensor> seeds);
  Tensors push_forward(std::span<const Tensor> targets, std::span<const tree::Leaf> sources,
                       std::span<const Tensor> tangents) const;

  void record(Prim prim, std::span<const Tensor> operands, const Attributes& attributes,
              std::span<const Tensor> results) override;
  void record_read(const Variable& variable, const Tensor& value) override;
  bool follows(const Tensor& tensor) const override;
  void record_hidden_use(uint64_t id, std::string_view by) override;
  RegionPointer prepare_call(const RegionPointer& region,
                             const std::vector<bool>& active) const override;
  void on_fallback() override;

 private:
  class Backward;

  NodeIds nodes_of(const tree::Leaf& leaf) const;

  NodeId add_node(Prim prim, const NodeIds& operands, const Attributes& attributes);
  NodeId add_input(const Tensor& tensor);
  NodeId follow(const Tensor& tensor);
  NodeIds operand_nodes(std::span<const Tensor> operands);
  void keep(NodeId node, const Tensor& value);
  void record_call(std::span<const Tensor> operands, const Attributes& attributes,
                   std::span<const Tensor> results);

  TapeOptions options_;
  uint64_t level_ = current_level().id;
  bool paused_ = false;
  std::unordered_set<uint64_t> watched_variables_;
  Recording recording_;
};

/// Raises, and names the first source that is not floating-point.
void require_floating_sources(std::span<const tree::Leaf> sources, WriteTrees names);

}  // namespace gradfuse::detail
