#include <algorithm>

#include "backends/native/program.h"
#include "core/number.h"

namespace gradfuse::detail::native {
namespace {

using Reads = SmallVector<Read, 2>;

constexpr int most_free_cost = 32;

Axes moved_last(size_t rank, const Axes& last) {
  Axes order;
  for (int64_t axis = 0; axis < static_cast<int64_t>(rank); ++axis) {
    if (std::ranges::count(last, axis) == 0) order.push_back(axis);
  }
  order.append(last.begin(), last.end());
  return order;
}

void insert_axis(View& view, size_t axis, const Dim& size, const Dim& stride) {
  view.sizes.insert_at(axis, size);
  view.strides.insert_at(axis, stride);
}

/// The dtype that contractions and scatters of `dtype` add up in.
DType summing_dtype(DType dtype) {
  return promote_types(dtype, is_floating_point(dtype) ? float32 : int32);
}

/// How many columns each chunk of a reduction should have, or 0 if it needs no chunks. This depends
/// on sizes alone, so the thread count never changes a result.
int64_t chunk_columns(const Op& reduction) {
  const View& view = reduction.reads.back().view;
  const size_t row_axes = view.sizes.size() - reduction.column_axes;
  bool across = false;
  for (size_t axis = 0; axis < row_axes; ++axis) {
    across = across || (is(view.strides[axis], 1) && hint(view.sizes[axis]) > 1);
  }
  const int64_t columns = hint(reduction.columns());
  // Neighbouring rows share cache lines, which a short chunk keeps in the cache.
  if (across && columns > 512) return 128;
  return hint(reduction.rows()) < 16 && columns > 32768 ? 8192 : 0;
}

class Lowering {
 public:
  Program run(const Graph& graph, std::span<const View> layouts) {
    std::vector<Read> values(graph.size());
    for (size_t i = 0; i < layouts.size(); ++i) {
      const NodeId id = graph.inputs()[i];
      values[id] = {add({OpKind::Input, graph[id].type.dtype}).source, layouts[i]};
    }
    for (NodeId id = 0; id < graph.size(); ++id) {
      if (graph[id].prim == Prim::Input) continue;
      Reads operands;
      for (const NodeId operand : graph[id].operands) operands.push_back(values[operand]);
      origin_ = graph[id].origin;
      values[id] = lower_node(graph[id], operands);
    }
    std::vector<bool> taken(program_.ops.size());
    for (const NodeId id : graph.outputs) add_output(graph[id].type, values[id], taken);
    return std::move(program_);
  }

 private:
  const Op& source(const Read& read) const { return program_.ops[read.source]; }

  Read add(Op op) {
    op.origin = origin_;
    const size_t kept = op.space.size() - op.column_axes;
    const View view = View::row_major(Shape(op.space.begin(), op.space.begin() + kept));
    program_.ops.push_back(std::move(op));
    return {static_cast<OpId>(program_.ops.size() - 1), view};
  }

  Read constant(const TensorType& type, const Number& value) {
    const Op op{.kind = OpKind::Constant, .dtype = type.dtype, .value = convert(value, type.dtype)};
    return {add(op).source, View::repeating(type.shape)};
  }

  Read copy(const Read& read) {
    return add({OpKind::Map, source(read).dtype, read.view.sizes, {read}});
  }

  /// Adds a map, which skips the axes along which none of its operands changes.
  Read add_map(Op op) {
    const Shape full = op.reads[0].view.sizes;
    op.space = full;
    for (size_t axis = 0; axis < full.size(); ++axis) {
      const auto repeats = [&](const Read& read) { return is(read.view.strides[axis], 0); };
      if (std::ranges::all_of(op.reads, repeats)) op.space[axis] = 1;
    }
    for (Read& read : op.reads) read.view.sizes = op.space;
    op.free_cost = free_cost(op);
    Read result = add(std::move(op));
    result.view = apply_view(result.view, Prim::Expand, {.sizes = full}).value_or(View());
    return result;
  }

  std::optional<int> free_cost(const Op& map) const {
    if (map.prim == Prim::Alias || map.prim == Prim::CheckIndex) return std::nullopt;
    int cost = info(map.prim).cost;
    for (const Read& read : map.reads) {
      if (!source(read).is_free() || source(read).kind == OpKind::Index) return std::nullopt;
      cost += source(read).free_cost.value_or(0);
    }
    return cost <= most_free_cost ? std::optional(cost) : std::nullopt;
  }

  Read map(Prim prim, DType dtype, Reads reads) {
    return add_map({OpKind::Map, dtype, {}, std::move(reads), prim});
  }

  Read cast(const Read& read, DType dtype) {
    return source(read).dtype == dtype ? read : map(Prim::Cast, dtype, {read});
  }

  Read in_memory(const Read& read) {
    return source(read).is_free() ? map(Prim::Alias, source(read).dtype, {read}) : read;
  }

  Read check(const Read& index, const Dim& bound, IndexRole role) {
    return add_map({.kind = OpKind::Map,
                    .dtype = int64,
                    .reads = {index},
                    .prim = Prim::CheckIndex,
                    .size = bound,
                    .role = role});
  }

  Read view(const Read& read, Prim prim, const Attributes& attributes) {
    for (Read from = read;; from = copy(from)) {
      if (auto view = apply_view(from.view, prim, attributes)) return {from.source, *view};
    }
  }

  Read lower_node(const Node& node, const Reads& in) {
    const Attributes& at = node.attributes();
    const DType dtype = node.type.dtype;
    if (is(node.type.numel(), 0)) return constant(node.type, false);
    switch (node.prim) {
      case Prim::Constant: return constant(node.type, at.value);
      case Prim::Size: return add({.kind = OpKind::Size, .dtype = int64, .size = at.sizes[0]});
      case Prim::Iota: return add({OpKind::Index, int64, at.sizes});
      case Prim::CheckIndex: return check(in[0], at.sizes[0], static_cast<IndexRole>(at.axes[0]));
      case Prim::Sum: return reduce(Prim::Add, dtype, in, at.axes);
      case Prim::Max: return reduce(Prim::Maximum, dtype, in, at.axes);
      case Prim::Min: return reduce(Prim::Minimum, dtype, in, at.axes);
      case Prim::Contract: return cast(contract(in[0], in[1], node.type), dtype);
      case Prim::Gather: return gather(in[0], in[1], at.axis());
      case Prim::ScatterAdd: {
        const DType wide = summing_dtype(dtype);
        return cast(scatter_add(cast(in[0], wide), in[1], cast(in[2], wide), at.axis()), dtype);
      }
      case Prim::Pad: return pad(in[0], node.type, at);
      default: break;
    }
    if (info(node.prim).kind == PrimKind::View) return view(in[0], node.prim, at);
    return map(node.prim, dtype, in);
  }

  Read reduce(Prim combine, DType dtype, Reads reads, const Axes& axes) {
    const Axes order = moved_last(reads[0].view.sizes.size(), axes);
    for (Read& read : reads) read.view = permuted(read.view, order);
    Op op{OpKind::Reduce, dtype, reads[0].view.sizes, reads, combine, axes.size()};
    const Shape kept(op.space.begin(), op.space.end() - axes.size());
    if (is(op.columns(), 0)) return constant({dtype, kept}, false);
    if (is(op.columns(), 1)) {
      const Read only = reads.size() == 1 ? reads[0] : map(Prim::Mul, dtype, reads);
      // Zero is added, as in any sum, so that a negative zero does not stay one.
      const Reads terms = {only, constant({dtype, op.space}, false)};
      return view(combine == Prim::Add ? map(combine, dtype, terms) : only, Prim::Reshape,
                  {.sizes = kept});
    }
    const int64_t chunk = chunk_columns(op);
    if (chunk == 0 || !split_into_chunks(op, chunk)) return add(std::move(op));
    if (combine == Prim::Add && is_floating_point(dtype)) op.dtype = float64;
    return reduce(combine, dtype, {add(std::move(op))}, Axes(0));
  }

  /// Makes a reduction give one result for each chunk of its first long column axis.
  static bool split_into_chunks(Op& op, int64_t chunk) {
    size_t axis = op.space.size() - op.column_axes;
    while (is(op.space[axis], 1)) ++axis;
    const int64_t inner = hint(product(std::span(op.space).subspan(axis + 1)));
    const int64_t length = std::max<int64_t>(chunk / std::max<int64_t>(inner, 1), 1);
    if (length * inner < 2 || hint(op.space[axis]) <= length) return false;
    op.chunked_columns = op.columns();
    const Dim chunks = divide_up(op.space[axis], length);
    for (Read& read : op.reads) {
      read.view.sizes[axis] = length;
      insert_axis(read.view, 0, chunks, read.view.strides[axis] * length);
    }
    op.space = op.reads[0].view.sizes;
    return true;
  }

  Read contract(Read a, Read b, const TensorType& type) {
    const DType dtype = summing_dtype(type.dtype);
    const size_t rank = type.rank();
    const Dim depth = a.view.sizes.back();
    a = cast(a, dtype);
    b = cast(b, dtype);
    const bool thin = is(type.shape[rank - 2], 1) || is(type.shape.back(), 1);
    if (!thin && !is(depth, 0) && !is(depth, 1)) {
      return add({OpKind::Contract, dtype, type.shape, {in_memory(a), in_memory(b)}});
    }
    // Nothing is reused, so register tiles would gain nothing over a sum of products.
    insert_axis(a.view, rank, type.shape.back(), 0);
    insert_axis(b.view, rank - 2, type.shape[rank - 2], 0);
    return reduce(Prim::Add, dtype, {a, b}, rank - 1);
  }

  Read gather(const Read& from, const Read& index, size_t axis) {
    const Read checked = check(index, from.view.sizes[axis], IndexRole::Index);
    Read start = in_memory(from);
    start.view.sizes = index.view.sizes;
    const Dim stride = std::exchange(start.view.strides[axis], 0);
    return add({.kind = OpKind::Fetch,
                .dtype = source(from).dtype,
                .space = index.view.sizes,
                .reads = {start, checked},
                .size = stride});
  }

  /// Indices may repeat, so the axis that they run along is the columns.
  Read scatter_add(const Read& base, const Read& index, const Read& values, size_t axis) {
    if (is(product(index.view.sizes), 0)) return base;
    Reads reads = {values, check(index, base.view.sizes[axis], IndexRole::Index)};
    Read target = copy(base);
    const View whole = target.view;
    target.view.sizes = index.view.sizes;
    const Dim stride = std::exchange(target.view.strides[axis], 0);
    const Axes order = moved_last(whole.sizes.size(), axis);
    for (Read* read : {&reads[0], &reads[1], &target}) read->view = permuted(read->view, order);
    const Op op{.kind = OpKind::Update,
                .dtype = source(base).dtype,
                .space = target.view.sizes,
                .reads = reads,
                .column_axes = is(target.view.sizes.back(), 1) ? 0U : 1U,
                .target = target,
                .size = stride};
    return {add(op).source, whole};
  }

  Read pad(const Read& inside, const TensorType& type, const Attributes& at) {
    Read zeros = constant(type, false);
    if (is(product(inside.view.sizes), 0)) return zeros;
    Read target = copy(zeros);
    const View whole = target.view;
    target.view.sizes = inside.view.sizes;
    target.view.offset = at.sizes[0] * whole.strides[at.axis()];
    const Op op{.kind = OpKind::Update,
                .dtype = type.dtype,
                .space = inside.view.sizes,
                .reads = {inside},
                .target = target};
    return {add(op).source, whole};
  }

  void add_output(const TensorType& type, const Read& value, std::vector<bool>& taken) {
    if (is(type.numel(), 0)) {
      program_.outputs.push_back({type, std::nullopt});
      return;
    }
    const Op& op = source(value);
    const Dim count = op.target ? source(*op.target).rows() : op.rows();
    const bool whole = op.kind != OpKind::Input && !op.is_free() && is_sequential(value.view) &&
                       same(count, type.numel()) && !taken[value.source];
    if (whole) taken[value.source] = true;
    program_.outputs.push_back({type, whole ? value.source : copy(value).source});
  }

  Program program_;
  Origin origin_;
};

}  // namespace

Program lower(const Graph& graph, std::span<const View> layouts) {
  return Lowering().run(graph, layouts);
}

std::string describe(const Program& program, OpId id) {
  constexpr std::array kinds = {"input", "constant", "size",     "index", "map",
                                "fetch", "reduce",   "contract", "update"};
  const Op& op = program.ops[id];
  std::string text = fmt::format("${} = {}", id, kinds[static_cast<size_t>(op.kind)]);
  if (op.prim != Prim::Alias) text += fmt::format(" {}", info(op.prim).name);
  text += fmt::format(" {}{}", op.dtype, op.space);
  for (const auto& [source, view] : op.reads) {
    text += fmt::format(", ${}{}", source, is_sequential(view) ? "" : " " + to_string(view));
  }
  return text;
}

}  // namespace gradfuse::detail::native
