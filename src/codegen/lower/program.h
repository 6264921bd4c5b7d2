#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/policy.h"
#include "ir/graph.h"
#include "ir/updates.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {

class ScalarKernel;
struct Attending;
struct StripLoop;
struct Strips;

using OpId = uint32_t;

/// An operand: a strided view of the result of another op. The graph's view nodes, such as slices
/// and broadcasts, need no op of their own because they become part of these views.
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
  // (a, b, position): a concatenation that is read in place. It is `a` where the position is below
  // `size`, and `b` elsewhere. Both views span the whole result, and so run out of bounds, which is
  // safe because only the chosen one is loaded.
  Join,
  Reduce,  // (x) or (x, y): combines x, or x * y, along the columns with `prim`
  // (a, b): a matrix product. A convolution has (a, b, rows, depths), where two tables of offsets
  // replace the strides of the last two axes of `a`. If `b` is the result of a `Pack`, its view
  // gives the right address only for the first column of each panel.
  Contract,
  // (values) or (values, index): writes the values into `target`, moved by `index * size` elements
  // if there is an index. If `prim` is `Add`, it adds them to what is there.
  Update,
  Scan,  // (b) or (a, b): writes into `target` each step of y = a * y + b along the columns

  // Each of these is a kernel of its own.
  // A copy whose source is contiguous along another axis than the last. With two reads, which have
  // the same view, it interleaves their copies along one more axis.
  Transpose,
  Pack,  // A right operand as panels: [batch..., panels, depth and padding, width].
  // The order of each row, descending if `value` is true. If the result's rows are shorter than the
  // operand's, they are the start of that order.
  Sort,
  // `prim` on matrices with any strides. Cholesky takes (a, workspace), and Lu (a, workspace,
  // memory for the pivots). Solve takes (factors, b, pivots), and SolveLower (a, b).
  Factorize,
  Attend,   // See `Attending`.
  Scalars,  // (inputs..., memory for each result...): runs `scalars`
  Nested,   // (inputs..., memory for each result...): runs `call` or `strips`
  Filled,   // (op): a result that one of the four above has written into `target`
};

/// One loop of a program. It visits each position of `space`, and stores its result in row-major
/// order. Each read is a view with the shape of `space`, except in a contraction or an op that is a
/// kernel of its own. The last `column_axes` axes are its columns, and the others its rows.
struct Op {
  OpKind kind;
  DType dtype;
  Shape space = {};
  SmallVector<Read, 2> reads = {};
  Prim prim = Prim::Alias;
  /// How many of the last axes are columns, which one thread walks in order.
  size_t column_axes = 0;
  /// Set for a reduction that is cut into chunks, which its first axis then counts. It is the
  /// number of columns before the cut, which is needed because the last chunk may be short.
  std::optional<Dim> chunked_columns = {};
  /// For an op that writes in place, such as an update or a scan: where it writes. It takes over
  /// the memory of that source, so nothing may read the source afterwards.
  std::optional<Read> target = {};
  /// Ops that have to run first although it does not read them: the readers of what it overwrites.
  std::vector<OpId> after = {};
  Number value = {};
  /// The value of a `Size`, the stride that an index is multiplied by, the position at which a
  /// `Join` changes parts, or the bound of a check.
  Dim size = {};
  CheckRole role = CheckRole::Index;
  /// Set for a cheap map of nothing but constants and sizes. Such a map is free, so it has no
  /// memory, and this is the cost that each kernel pays to compute it.
  std::optional<int> free_cost = {};
  std::shared_ptr<const attr::Call> call = {};
  std::shared_ptr<const StripLoop> strips = {};
  std::shared_ptr<const ScalarKernel> scalars = {};
  std::shared_ptr<const Attending> attending = {};
  /// Of a contraction, and of the `Pack` for one.
  ProductForm form = ProductForm::Panels;
  /// Whether a loop uses the contraction's right operand again and again.
  bool is_right_cached = false;
  /// Whether it is a sum of so few products that it can be kept in `float32`.
  bool is_short_sum = false;
  attr::Solve solve = {};
  /// Whether a later op writes over its result.
  bool is_overwritten = false;
  /// For a sum of one operand: whether it adds the squares, which it forms in `float64`.
  bool squares = false;
  /// Whether its result is the same in every iteration of a loop's body, or else in every call that
  /// has the same steady inputs.
  bool is_invariant = false;
  /// Whether it is kept from fusing with its users. They may run much later, and its large operand
  /// would stay in memory until then.
  bool never_fuses = false;
  Origin origin = {};
  /// The node that it was made for.
  NodeId node = 0;

  bool is_free() const { return (kind >= OpKind::Constant && kind <= OpKind::Index) || free_cost; }
  bool needs_kernel() const { return kind > OpKind::Empty && !is_free(); }
  bool stands_alone() const { return kind >= OpKind::Transpose; }
  bool has_check() const { return prim == Prim::CheckIndex || solve.raises; }
  bool may_fail() const;
  /// Whether it writes one part of a concatenation, which no other update of that touches.
  bool writes_part() const {
    return kind == OpKind::Update && reads.size() == 1 && prim == Prim::Alias;
  }
  bool only_copies() const {
    return kind == OpKind::Transpose || kind == OpKind::Pack ||
           (kind == OpKind::Map && prim == Prim::Alias);
  }
  /// Visits the ops whose memory it uses.
  template <class Visit>
  void for_each_source(const Visit& visit) const {
    for (const Read& read : reads) visit(read.source);
    if (target) visit(target->source);
  }
  /// Visits the ops that have to run before it.
  template <class Visit>
  void for_each_prerequisite(const Visit& visit) const {
    for_each_source(visit);
    for (const OpId id : after) visit(id);
  }
  Dim rows() const { return product(std::span(space).first(space.size() - column_axes)); }
  Dim columns() const { return product(std::span(space).last(column_axes)); }
};

struct ProgramOutput {
  TensorType type;
  /// The op that writes it. No two outputs share one. Unset if the output never has any elements.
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
  /// `owner` for each op. It is stored because following the targets each time would be slow: a
  /// concatenation of n parts is a chain of n updates.
  std::vector<OpId> owners;
  /// Whether its invariant ops are kept between calls, and not between iterations.
  bool keeps_work = false;

  OpId add(Op op);
  /// The ops that run whether or not another reads them: the outputs and the unread checks.
  std::vector<OpId> roots() const;
  /// The op whose memory holds the result of `id`.
  OpId owner(OpId id) const { return owners[id]; }
  /// Whether two updates write the even and the odd elements of one run of memory, as the parts of
  /// complex numbers are.
  bool interleaves(OpId even, OpId odd) const;
};

/// What is known of a graph's inputs.
struct Inputs {
  /// Where their elements are.
  std::vector<View> layouts;
  /// If the graph is a loop's body: which are the same in every iteration.
  std::vector<bool> invariant = {};
  /// If it is the body of a loop or a branch: for each output, the input that has the same memory,
  /// if one does. The program must leave the output there.
  UpdatedInputs updated = {};
  /// Whether it is the body of a `StripLoop`, whose totals are written over as they are read.
  bool is_strip = false;
  /// Set to `Graph::steady` if work may be kept between calls.
  std::optional<std::vector<size_t>> steady = {};
};

/// Turns a graph, which must be simplified, into a program. If `strips` is given, each of its loops
/// becomes one nested op in place of the nodes that it covers.
Program lower(const Graph& graph, const Inputs& inputs, const TargetPolicy& policy,
              const Strips* strips = nullptr);

std::string describe(const Program& program, OpId id);

}  // namespace gradfuse::detail::codegen
