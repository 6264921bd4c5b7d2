#include <algorithm>

#include "backends/cpu/passes.h"
#include "codegen/lower/steady.h"
#include "ir/passes.h"

// Along one axis, two results of three taps `g` over four elements `d` are m0 + m1 + m2 and
// m1 - m2 - m3, where m is the product of (d0 - d2, d1 + d2, d2 - d1, d1 - d3) and
// (g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2, g2). Along two axes, the 16 products are matrix
// products over the channels.

namespace gradfuse::detail::cpu {
namespace {

/// With fewer channels, the sums and their memory cost more than is saved.
constexpr int64_t least_channels = 64;
/// Each tile has to pay for its share of reading the larger filters, or else of making them.
constexpr int64_t least_tiles_if_kept = 32, least_tiles = 384;

bool suits(const Graph& graph, const Node& node, bool keeps_filters) {
  if (node.prim != Prim::Convolve || node.type().dtype != float32 || node.type().rank() != 5)
    return false;
  const auto& [strides, dilations, sizes] = node.as<attr::Convolve>();
  const Shape& filters = graph[node.operands[1]].type().shape;
  for (size_t i = 0; i < 2; ++i) {
    if (strides[i] != 1 || dilations[i] != 1 || !is(filters[3 + i], 3) || sizes[i].is_symbolic() ||
        hint(sizes[i]) % 2 != 0 || hint(filters[1 + i]) < least_channels)
      return false;
  }
  return is(filters[0], 1) && hint(node.type().shape[1] * product(sizes)) / 4 >=
                                  (keeps_filters ? least_tiles_if_kept : least_tiles);
}

class Winograd {
 public:
  Winograd(Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  NodeId build(NodeId image, NodeId filters) {
    const Shape& shape = node_.type().shape;
    const Dim batch = shape[1], out = shape[2], in = shape_of(filters)[2];
    const Shape tiles = {batch, shape[3] / 2, shape[4] / 2};
    const NodeIds spread = along_both(
        add(Prim::Permute, {image}, attr::Permute{{0, 1, 3, 4, 2}}), 2,
        [&](NodeId x, size_t axis) { return every_other(x, axis, tiles[axis - 1]); },
        [&](const NodeIds& d) -> NodeIds {
          return {sub(d[0], d[2]), sum(d[1], d[2]), sub(d[2], d[1]), sub(d[1], d[3])};
        });
    const auto unbound = [&](NodeId x, size_t axis) {
      NodeIds slices;
      for (int64_t i = 0; i < hint(shape_of(x)[axis]); ++i) slices.push_back(slice(x, axis, i));
      return slices;
    };
    const NodeIds weights =
        along_both(add(Prim::Permute, {filters}, attr::Permute{{0, 3, 4, 1, 2}}), 1, unbound,
                   [&](const NodeIds& g) -> NodeIds {
                     const NodeId ends = sum(g[0], g[2]);
                     return {g[0], half(sum(ends, g[1])), half(sub(ends, g[1])), g[2]};
                   });
    const NodeId products = add(
        Prim::Contract,
        {reshape(join(spread, 0), {16, product(tiles), in}),
         add(Prim::Permute, {reshape(join(weights, 0), {16, out, in})}, attr::Permute{{0, 2, 1}})});
    const NodeId square = reshape(products, {4, 4, batch, tiles[1], tiles[2], out});
    NodeIds corners = along_both(square, 0, unbound, [&](const NodeIds& m) -> NodeIds {
      return {sum(sum(m[0], m[1]), m[2]), sub(sub(m[1], m[2]), m[3])};
    });
    for (NodeId& corner : corners) corner = reshape(corner, {batch, tiles[1], 1, tiles[2], 1, out});
    const NodeId whole =
        join({join({corners[0], corners[1]}, 4), join({corners[2], corners[3]}, 4)}, 2);
    return add(Prim::Permute, {reshape(whole, {1, batch, shape[3], shape[4], out})},
               attr::Permute{{0, 1, 4, 2, 3}});
  }

 private:
  const Shape& shape_of(NodeId id) const { return graph_[id].type().shape; }
  NodeId add(Prim prim, const NodeIds& operands, const Attributes& attributes = {}) {
    return graph_.add(prim, operands, attributes, node_.origin);
  }
  NodeId sum(NodeId a, NodeId b) { return add(Prim::Add, {a, b}); }
  NodeId sub(NodeId a, NodeId b) { return add(Prim::Sub, {a, b}); }
  NodeId half(NodeId x) {
    return add(Prim::Mul, {x, add(Prim::Constant, {}, attr::Constant{float32, shape_of(x), 0.5})});
  }
  NodeId reshape(NodeId x, const Shape& shape) {
    return add(Prim::Reshape, {x}, attr::NewShape{shape});
  }
  NodeId slice(NodeId x, size_t axis, int64_t index) {
    return add(Prim::Slice, {x}, attr::Slice{axis, index, 1});
  }

  NodeId join(const NodeIds& parts, size_t axis) {
    attr::Concat concat{axis, {}};
    concat.lengths.resize(parts.size(), 1);
    return add(Prim::Concat, parts, concat);
  }

  /// The four elements of each of `count` tiles.
  NodeIds every_other(NodeId x, size_t axis, const Dim& count) {
    const NodeId windows = add(Prim::Window, {x}, attr::Window{axis, count, 4, 2, 1});
    Shape shape = shape_of(x);
    shape[axis] = count;
    NodeIds elements;
    for (int64_t i = 0; i < 4; ++i)
      elements.push_back(reshape(slice(windows, shape.size(), i), shape));
    return elements;
  }

  /// Splits `x` into terms along `axis` and the next, and transforms those along both. The views
  /// all come first, so that the arithmetic fuses into one kernel.
  static NodeIds along_both(NodeId x, size_t axis, FunctionRef<NodeIds(NodeId, size_t)> split,
                            FunctionRef<NodeIds(const NodeIds&)> transform) {
    std::vector<NodeIds> rows;
    for (const NodeId column : split(x, axis + 1)) {
      const NodeIds terms = transform(split(column, axis));
      rows.resize(terms.size());
      for (size_t i = 0; i < terms.size(); ++i) rows[i].push_back(terms[i]);
    }
    NodeIds all;
    for (const NodeIds& row : rows) std::ranges::copy(transform(row), std::back_inserter(all));
    return all;
  }

  Graph& graph_;
  const Node& node_;
};

}  // namespace

Graph with_fewer_multiplications(Graph graph) {
  const std::vector<codegen::Steadiness> steadiness =
      codegen::find_steady_nodes(graph, graph.steady);
  std::vector<bool> chosen;
  for (NodeId id = 0; id < graph.size(); ++id)
    chosen.push_back(suits(graph, graph[id], steadiness[id] == codegen::Steadiness::Weights));
  if (std::ranges::count(chosen, true) == 0) return graph;
  return rewrite_nodes(graph, [&](Graph& result, NodeId id, const auto& renamed) {
    const Node& node = graph[id];
    return chosen[id]
               ? Winograd(result, node).build(renamed[node.operands[0]], renamed[node.operands[1]])
               : result.add_copy(node, renamed);
  });
}

}  // namespace gradfuse::detail::cpu
