#include <algorithm>

#include "codegen/lower/attending.h"
#include "codegen/lower/lowering.h"
#include "ir/composites.h"

// Lowers a call of attention, or of its gradient, to one op.

namespace gradfuse::detail::codegen {
namespace {

/// Parts are made until there are about this many tasks, but each keeps this many keys.
constexpr int64_t wanted_tasks = 64, least_of_part = 512;
/// Each part of a gradient takes some queries, and has its own copy of the keys' and the values'
/// gradients. So their number stops growing at a moderate length.
constexpr int64_t most_gradient_parts = 8, least_of_gradient_part = 256;
/// About how many queries one task of the forward pass takes.
constexpr int64_t queries_of_task = 64;

Shape batch_of(const Shape& shape) { return {shape.begin(), shape.end() - 2}; }

int64_t choose_parts(const Reads& in, bool is_gradient) {
  using enum Attending::Operand;
  const Shape& queries = in[Queries].view.sizes;
  const size_t row = queries.size() - 2;
  const int64_t batch = std::max<int64_t>(hint(product(batch_of(queries))), 1);
  const int64_t parts =
      is_gradient ? std::min({wanted_tasks / batch, hint(queries[row]) / least_of_gradient_part,
                              most_gradient_parts})
                  : std::min(wanted_tasks / batch / (hint(queries[row]) / queries_of_task + 1),
                             hint(in[Keys].view.sizes[row]) / least_of_part);
  return std::max<int64_t>(parts, 1);
}

/// If each head has one query and a group of heads shares its keys, this is the order of the axes
/// that makes the group's heads the queries. The keys are then read once.
std::optional<Axes> heads_as_queries(const Reads& in) {
  using enum Attending::Operand;
  const size_t rank = in[Queries].view.sizes.size();
  if (rank < 3 || !is(in[Queries].view.sizes[rank - 2], 1) ||
      !is(in[Keys].view.strides[rank - 3], 0) || !is(in[ValueRows].view.strides[rank - 3], 0))
    return std::nullopt;
  Axes order = in_order(rank);
  std::swap(order[rank - 3], order[rank - 2]);
  return order;
}

}  // namespace

bool Attending::suits(const attr::Call& call) {
  const NamedComposite& composite = *call.callee->composite();
  const std::vector<TensorType> in = input_types(call.callee->graph()),
                                out = output_types(call.callee->graph());
  const std::vector<bool>& wanted = composite.gradients;
  if (composite.is_derivative && (wanted.empty() || itemsize(in[Queries].dtype) < 4 ||
                                  wanted[Scale] || wanted[Mask] || wanted[Factors]))
    return false;
  // A batched form suits only if it maps all the matrices alike.
  const auto is_of_batch = [&](const TensorType& type) {
    return type.rank() == 0 || same(batch_of(type.shape), batch_of(in[Queries].shape));
  };
  const auto is_no_vector = [](const TensorType& type) { return type.rank() != 1; };
  return in[Scale].rank() == 0 && is(call.sizes[Attention::first_query], 0) &&
         std::ranges::none_of(call.sizes,
                              [n = size_t{0}](const Dim& size) mutable {
                                return n++ != Attention::first_query && is(size, 0);
                              }) &&
         std::ranges::all_of(in, is_no_vector) && std::ranges::all_of(in, is_of_batch) &&
         std::ranges::all_of(out, is_of_batch);
}

Read Lowering::attend(const Node& node, const Reads& in) {
  using enum Attending::Operand;
  const NamedComposite& composite = *node.callee()->composite();
  Attending how{composite.settings[Attention::is_causal] != 0, composite.is_derivative};
  Reads reads = in;
  for (size_t i = 0; i < reads.size(); ++i) {
    if (reads[i].view.sizes.empty()) continue;
    reads[i] = in_memory(reads[i]);
    const View once = without_repeats(reads[i].view);
    if (i != Mask && i != Factors && !is(once.strides.back(), 1) &&
        !is(reads[i].view.sizes.back(), 1)) {
      Read rows{reads[i].source, once};
      rows.view.sizes.back() = reads[i].view.sizes.back();
      reads[i] = view(copy(rows), Prim::Expand, attr::NewShape{reads[i].view.sizes});
    }
  }
  const size_t rank = in[Queries].view.sizes.size();
  const std::optional<Axes> turn =
      how.is_causal || how.is_gradient ? std::nullopt : heads_as_queries(reads);
  for (const size_t i : {Queries, Mask, Factors}) {
    if (turn && !reads[i].view.sizes.empty()) reads[i].view = permuted(reads[i].view, *turn);
  }
  for (const size_t i : {Keys, ValueRows}) {
    if (turn) reads[i].view.sizes[rank - 3] = 1;
  }
  how.parts = choose_parts(reads, how.is_gradient);

  const DType dtype = summing_dtype(source(in[Queries]).dtype);
  const size_t given = reads.size();
  // A result lies in memory as `model` does, since it is likely to be viewed in the same way.
  const auto add_memory = [&](size_t model, const Dim& width, int64_t parts) {
    View like = reads[model].view;
    like.sizes.back() = width;
    insert_axis(like, 0, parts, 0);
    reads.push_back(laid_out({OpKind::Empty, dtype, like.sizes}, memory_order(like, rank)));
  };
  if (how.is_gradient) {
    for (const size_t i : {Queries, Keys, ValueRows})
      add_memory(i, reads[i].view.sizes.back(), i == Queries ? 1 : how.parts);
  } else {
    add_memory(Queries, reads[ValueRows].view.sizes.back(), how.parts);
    for (int i = 0; how.parts > 1 && i < 2; ++i) add_memory(Queries, 1, how.parts);
  }
  const Read whole = add({.kind = OpKind::Attend,
                          .dtype = dtype,
                          .reads = reads,
                          .attending = std::make_shared<const Attending>(how)});
  results_[node_] = attended_results(node, whole, given, turn);
  return whole;
}

Reads Lowering::attended_results(const Node& node, const Read& whole, size_t given,
                                 const std::optional<Axes>& turn) {
  using enum Attending::Operand;
  const Attending how = *source(whole).attending;
  Reads memory(source(whole).reads.begin() + given, source(whole).reads.end());
  for (Read& read : memory)
    read.source = filled(whole, {read.source, View::row_major(source(read).space)}).source;
  const auto only_part = [](const Read& read) {
    return Read{read.source, split_axes(read.view, 1).second};
  };
  if (!how.is_gradient) {
    Read result =
        how.parts > 1 ? join_attended_parts(memory[0], memory[1], memory[2]) : only_part(memory[0]);
    if (turn) result.view = permuted(result.view, *turn);
    return {cast(result, output_types(node.callee()->graph())[0].dtype)};
  }
  Reads gradients;
  for (const size_t i : {Queries, Keys, ValueRows}) {
    if (!node.callee()->composite()->gradients[i]) continue;
    gradients.push_back(is(memory[i].view.sizes[0], 1)
                            ? only_part(memory[i])
                            : reduce(Prim::Add, source(whole).dtype, {memory[i]}, Axes(0)));
  }
  return gradients;
}

/// The mean of the parts' results, each weighted by its share of the softmax.
Read Lowering::join_attended_parts(const Read& parts, const Read& largest, const Read& totals) {
  const DType dtype = source(parts).dtype;
  const auto for_each_part = [&](Read read) {
    insert_axis(read.view, 0, parts.view.sizes[0], 0);
    return read;
  };
  const Read top = for_each_part(reduce(Prim::Maximum, dtype, {largest}, Axes(0)));
  const Read weights = map(
      Prim::Mul, dtype, {map(Prim::Exp, dtype, {map(Prim::Sub, dtype, {largest, top})}), totals});
  const Read total = reduce(Prim::Add, dtype, {weights}, Axes(0));
  // The total is below 1 only if every key is hidden.
  const Read divisor =
      map(Prim::Maximum, dtype, {total, constant({dtype, total.view.sizes}, true)});
  const Read shares = map(Prim::Div, dtype, {weights, for_each_part(divisor)});
  return reduce(Prim::Add, dtype,
                {parts, view(shares, Prim::Expand, attr::NewShape{parts.view.sizes})}, Axes(0));
}

}  // namespace gradfuse::detail::codegen
