#include "backends/cpu/attention.h"

#include "codegen/lower/attending.h"
#include "core/sizes/polynomial.h"
#include "ir/composites.h"

namespace gradfuse::detail::cpu {
namespace {

/// With fewer keys than this, a head's attention weights fit in the second cache, and keeping them
/// for the gradient is quicker than computing them again.
constexpr int64_t least_recomputed_keys = 512;
/// With fewer, the plain products are small enough to fuse with their neighbours.
constexpr int64_t least_tiled_keys = 48;
/// How many blocks causal attention cuts its queries into. Four skip three eighths of the scores.
/// More would approach a half, but each block has code of its own to compile.
constexpr int64_t causal_blocks = 4;
/// A block is a whole number of the widest vectors.
constexpr int64_t block_step = 16;

struct Block {
  Dim first_query, queries, keys;
};

std::vector<Block> choose_blocks(const NamedComposite& attention, const Dim& queries,
                                 const Dim& keys) {
  const bool is_square = same(queries, keys);
  if (attention.settings[Attention::is_causal] == 0 || hint(queries) < least_recomputed_keys ||
      (!is_square && (queries.is_symbolic() || keys.is_symbolic())))
    return {{0, queries, keys}};
  const Dim step = divide_polynomials(queries, causal_blocks * block_step) * block_step;
  std::vector<Block> blocks;
  for (int64_t i = 1; i <= causal_blocks; ++i) {
    const Dim first = step * (i - 1);
    const Dim end = i == causal_blocks ? queries : step * i;
    blocks.push_back({first, end - first, is_square ? end : std::min(hint(end), hint(keys))});
  }
  return blocks;
}

/// Builds one call for each block, and puts their results together.
class BlockedCall {
 public:
  explicit BlockedCall(const attr::Call& call) : call_(call), callee_(call.callee->graph()) {
    const Substitution sizes(callee_.symbols, call.sizes);
    for (const TensorType& type : input_types(callee_))
      graph_.add_input({type.dtype, sizes(type.shape)});
  }

  Graph build(const std::vector<Block>& blocks) {
    std::vector<NodeIds> parts(callee_.outputs.size());
    for (const Block& block : blocks) {
      const std::vector<NodeId> results = add_call(block);
      for (size_t i = 0; i < results.size(); ++i)
        parts[i].push_back(with_all_keys(results[i], callee_.outputs[i], block));
    }
    for (size_t i = 0; i < parts.size(); ++i)
      graph_.outputs.push_back(put_together(parts[i], callee_.outputs[i]));
    return std::move(graph_);
  }

 private:
  /// The axis of one of the callee's values that has the size of a symbol.
  std::optional<size_t> axis_of(NodeId value, size_t symbol) const {
    const Shape& shape = callee_[value].type().shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (same(shape[axis], callee_.symbols[symbol])) return axis;
    }
    return std::nullopt;
  }

  std::vector<NodeId> add_call(const Block& block) {
    const NamedComposite& attention = *call_.callee->composite();
    NodeIds operands;
    for (size_t i = 0; i < callee_.inputs().size(); ++i) {
      NodeId operand = graph_.inputs()[i];
      if (const std::optional<size_t> axis = axis_of(callee_.inputs()[i], Attention::queries))
        operand = graph_.add(Prim::Slice, {operand},
                             attr::Slice{*axis, block.first_query, block.queries});
      if (const std::optional<size_t> axis = axis_of(callee_.inputs()[i], Attention::keys))
        operand = graph_.add(Prim::Slice, {operand}, attr::Slice{*axis, 0, block.keys});
      if (attention.is_derivative && i < attention.input_count)
        operand = graph_.add(Prim::Barrier, {operand});
      operands.push_back(operand);
    }
    attr::Call own = call_;
    own.sizes[Attention::queries] = block.queries;
    own.sizes[Attention::keys] = block.keys;
    own.sizes[Attention::first_query] = block.first_query;
    return graph_.add_results(graph_.add(Prim::Call, operands, own));
  }

  /// The keys that a block does not see get a gradient of zero from it.
  NodeId with_all_keys(NodeId part, NodeId output, const Block& block) {
    const std::optional<size_t> axis = axis_of(output, Attention::keys);
    const Dim unseen = call_.sizes[Attention::keys] - block.keys;
    if (!axis || is(unseen, 0)) return part;
    attr::Constant zeros{graph_[part].type().dtype, graph_[part].type().shape};
    zeros.shape[*axis] = unseen;
    return graph_.add(Prim::Concat, {part, graph_.add(Prim::Constant, {}, zeros)},
                      attr::Concat{*axis, {block.keys, unseen}});
  }

  /// An output with no axis of queries is a gradient, to which each block adds.
  NodeId put_together(const NodeIds& parts, NodeId output) {
    NodeId total = parts[0];
    const std::optional<size_t> axis = axis_of(output, Attention::queries);
    if (!axis || parts.size() == 1) {
      for (const NodeId part : std::span(parts).subspan(1))
        total = graph_.add(Prim::Add, {total, part});
      return total;
    }
    attr::Concat concat{*axis, {}};
    for (const NodeId part : parts) concat.lengths.push_back(graph_[part].type().shape[*axis]);
    return graph_.add(Prim::Concat, parts, concat);
  }

  const attr::Call& call_;
  const Graph& callee_;
  Graph graph_;
};

}  // namespace

bool has_attention_kernel(const attr::Call& call) {
  const NamedComposite& composite = *call.callee->composite();
  if (composite.name != Attention::name || !codegen::Attending::suits(call)) return false;
  // The kernel reads dropout's factors from memory, where they would be quadratic in the length.
  const Graph& graph = call.callee->graph();
  const bool has_dropout = graph[graph.inputs()[codegen::Attending::Factors]].type().rank() > 0;
  const int64_t keys = hint(call.sizes[Attention::keys]);
  return keys >= least_tiled_keys && (!has_dropout || keys < least_recomputed_keys);
}

std::optional<Graph> decompose_for_cpu(const attr::Call& call) {
  const NamedComposite& composite = *call.callee->composite();
  if (composite.name != Attention::name ||
      hint(call.sizes[Attention::keys]) < least_recomputed_keys)
    return std::nullopt;
  return BlockedCall(call).build(
      choose_blocks(composite, call.sizes[Attention::queries], call.sizes[Attention::keys]));
}

}  // namespace gradfuse::detail::cpu
