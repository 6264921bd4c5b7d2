#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/view.h"

namespace gradfuse::detail::native {

using OpId = uint32_t;

/// An operand: a walk over the result of another op. The graph's view nodes end up here.
struct Read {
  OpId source;
  View view;
};

enum class OpKind : uint8_t {
  Input,
  // These three are free: they have no memory, and each kernel that reads one computes it.
  Constant,
  Size,
  Index,  // Each element is its own position.

  Map,       // An elementwise primitive, or a copy.
  Fetch,     // (source, index): the element `index * size` past the one that `source` visits
  Reduce,    // (x) or (x, y): combines x, or x * y, along the columns with `prim`
  Contract,  // (a, b)
  Update,    // (values) or (values, index): writes into `target`, or adds `index * size` past it
};

/// One step of a program. It visits each position of `space`, over which its reads are views (but
/// for a contraction's), and its result is in row-major order.
struct Op {
  OpKind kind;
  DType dtype;
  Shape space = {};
  SmallVector<Read, 2> reads = {};
  Prim prim = Prim::Alias;
  /// How many of the last axes are columns, which one thread walks in order.
  size_t column_axes = 0;
  /// Set if the first axis counts chunks of the columns: how many there are in all. The last chunk
  /// may be short.
  std::optional<Dim> chunked_columns = {};
  /// For an update: the op whose memory it changes and takes over, which nothing else reads.
  std::optional<Read> target = {};
  Number value = {};
  /// A size's value, an index's stride, or the bound of a check.
  Dim size = {};
  IndexRole role = IndexRole::Index;
  /// For a map of nothing but constants and sizes, which is free too: the work that it repeats.
  std::optional<int> free_cost = {};
  Origin origin = {};

  bool is_free() const { return (kind >= OpKind::Constant && kind <= OpKind::Index) || free_cost; }
  Dim rows() const { return product(std::span(space).first(space.size() - column_axes)); }
  Dim columns() const { return product(std::span(space).last(column_axes)); }
};

struct ProgramOutput {
  TensorType type;
  /// The op that writes it, and no other output. Unset if it is always empty.
  std::optional<OpId> op;
};

/// A graph as loops over memory. The inputs are the first ops, and operands come before their use.
struct Program {
  std::vector<Op> ops;
  std::vector<ProgramOutput> outputs;
};

/// `graph` must be simplified. `layouts` say where the elements of its inputs are.
Program lower(const Graph& graph, std::span<const View> layouts);

std::string describe(const Program& program, OpId id);

}  // namespace gradfuse::detail::native
