#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/policy.h"
#include "ir/graph.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {

struct StripLoop;
struct Strips;

using OpId = uint32_t;

/// An operand: a walk over the result of another op. The graph's view nodes end up here.
struct Read {
  OpId source;
  View view;
};

enum class OpKind : uint8_t {
  Input,
  Empty,  // Memory that updates then fill.
  // These three are free: they have no memory, and each kernel that reads one computes it.
  Constant,
  Size,
  Index,  // Each element is its own position.

  Map,    // An elementwise primitive, or a copy.
  Fetch,  // (source, index): the element `index * size` past the one that `source` visits
  // (a, b, position): a where the position is below `size`, and else b. Their views go on past
  // their elements, and only the one that is chosen is read.
  Join,
  Reduce,  // (x) or (x, y): combines x, or x * y, along the columns with `prim`
  // (a, b), or (a, b, rows, depths) if two tables give the offsets along the last two axes of a.
  // If `b` is packed, its view holds only where a panel starts.
  Contract,
  // (values) or (values, index): writes into `target`, or `index * size` past it. With `prim`, it
  // adds.
  Update,
  Scan,  // (b) or (a, b): writes into `target` each step of y = a * y + b along the columns

  // Each of these is a kernel of its own.
  Transpose,  // A copy whose source is contiguous along another axis than the last.
  Pack,       // A right operand as panels: [batch..., panels, depth and padding, width].
  Sort,       // The order of each row, descending if `value` is true.
  Factorize,  // (a) or (a, b), in row-major `float64`: `prim`, which raises if `value` is true
  Nested,     // (inputs..., memory for each result...): what `call` or `strips` names
  Filled,     // (nested): its `target`, once the nested has run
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
  /// For an update or a scan: the op whose memory it changes and takes over, which nothing else
  /// reads.
  std::optional<Read> target = {};
  Number value = {};
  /// A size's value, an index's stride, or the bound of a check.
  Dim size = {};
  CheckRole role = CheckRole::Index;
  /// For a map of nothing but constants and sizes, which is free too: the work that it repeats.
  std::optional<int> free_cost = {};
  std::shared_ptr<const attr::Call> call = {};
  std::shared_ptr<const StripLoop> strips = {};
  /// For a sum of one operand: whether it adds the squares, which it forms in `float64`.
  bool squares = false;
  /// In a loop's body: whether its result is the same in every turn.
  bool is_invariant = false;
  /// Whether it frees so much memory that it should not wait to fuse with its users.
  bool is_urgent = false;
  Origin origin = {};
  /// The node that it was made for.
  NodeId node = 0;

  bool is_free() const { return (kind >= OpKind::Constant && kind <= OpKind::Index) || free_cost; }
  bool needs_kernel() const { return kind > OpKind::Empty && !is_free(); }
  bool stands_alone() const { return kind >= OpKind::Transpose; }
  bool has_check() const {
    return prim == Prim::CheckIndex || (kind == OpKind::Factorize && std::get<bool>(value));
  }
  bool may_fail() const { return kind == OpKind::Nested || has_check(); }
  bool only_copies() const {
    return kind == OpKind::Transpose || kind == OpKind::Pack ||
           (kind == OpKind::Map && prim == Prim::Alias);
  }
  template <class Visit>
  void for_each_source(const Visit& visit) const {
    for (const Read& read : reads) visit(read.source);
    if (target) visit(target->source);
  }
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
  /// The ops that can raise and that no output needs. They run all the same.
  std::vector<OpId> unread_checks;
  /// Where the value of each node of the graph is.
  std::vector<Read> values;
  /// For each op. They are kept, since a chain of updates is as long as a concatenation is wide.
  std::vector<OpId> owners;

  OpId add(Op op);
  /// The ops that run whether or not another reads them: the outputs and the unread checks.
  std::vector<OpId> roots() const;
  /// The op whose memory holds the result of `id`.
  OpId owner(OpId id) const { return owners[id]; }
};

/// What is known of a graph's inputs.
struct Inputs {
  /// Where their elements are.
  std::vector<View> layouts;
  /// If the graph is a loop's body: which are the same in every turn.
  std::vector<bool> invariant = {};
};

/// `graph` must be simplified.
Program lower(const Graph& graph, const Inputs& inputs, const TargetPolicy& policy,
              const Strips* strips = nullptr);

std::string describe(const Program& program, OpId id);

}  // namespace gradfuse::detail::codegen
