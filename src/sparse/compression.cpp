// One sweep for each colour, all at once as under `vmap`, and then a gather of the entries. A
// Hessian is the Jacobian of the gradient. Its symmetry is not used, since `detach` and custom
// rules can break that.

#include "sparse/compression.h"

#include <gradfuse/ops.h>

#include "autodiff/rules/batching.h"
#include "autodiff/rules/control_rules.h"
#include "ir/passes.h"
#include "ops/primitives.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"
#include "runtime/isolation.h"
#include "sparse/stages.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

enum class Direction : uint8_t { Forward, Reverse };

/// A graph that takes the inputs of `function` and then a seed, and gives one product with the
/// Jacobian in the first input.
Graph sweep_of(const Graph& function, Direction direction) {
  std::vector<TensorType> types = input_types(function);
  const TensorType unknowns = types[0], result = output_types(function)[0];
  types.push_back(direction == Direction::Forward ? unknowns : result);
  return capture_graph(types, [&](List in) {
    const List own = in.first(in.size() - 1);
    if (direction == Direction::Forward) {
      return Tensors{or_zeros(
          push_forward_graph(function, node_values(function, own), in.last(1))[0], result)};
    }
    Mask active(own.size());
    active[0] = true;
    return Tensors{or_zeros(run_and_pull_back(function, own, active, in.last(1))[0], unknowns)};
  });
}

Graph gradient_of(const Graph& function) {
  const Graph sweep = sweep_of(function, Direction::Reverse);
  return capture_graph(input_types(function), [&](List in) {
    return evaluate(sweep, followed_by(in, std::array{constant(output_types(function)[0], true)}));
  });
}

/// A sweep that takes, in place of its seed, the colour of each element and then one colour. Views
/// and lookups of the seed apply to the colours, which all sweeps share, so no seed is ever stored.
Graph with_colors(const Graph& sweep) {
  const NodeId seed = sweep.inputs().back();
  std::vector<TensorType> types = input_types(sweep);
  const DType dtype = std::exchange(types.back().dtype, int32);
  types.push_back({int32});
  Graph result;
  std::vector<NodeId> renamed(sweep.size());
  std::vector<std::optional<NodeId>> colors(sweep.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const NodeId input = result.add_input(types[i]);
    if (i < sweep.inputs().size()) renamed[sweep.inputs()[i]] = input;
  }
  const auto seed_from = [&](NodeId own) {
    Shape shape = result[own].type().shape;
    const attr::NewShape whole{shape};
    std::ranges::fill(shape, 1);
    const NodeId one = result.add(Prim::Reshape, {result.inputs().back()}, attr::NewShape{shape});
    const NodeId is_it = result.add(Prim::Equal, {own, result.add(Prim::Expand, {one}, whole)});
    return result.add(Prim::Cast, {is_it}, attr::Cast{dtype});
  };
  colors[seed] = renamed[seed];
  renamed[seed] = seed_from(renamed[seed]);
  for (NodeId id = 0; id < sweep.size(); ++id) {
    const Node& node = sweep[id];
    if (node.prim == Prim::Input) continue;
    const bool moves = info(node.prim).kind == PrimKind::View || node.prim == Prim::Alias ||
                       node.prim == Prim::Gather;
    if (const std::optional<NodeId> source = moves ? colors[node.operands[0]] : std::nullopt) {
      NodeIds operands = {*source};
      if (node.prim == Prim::Gather) operands.push_back(renamed[node.operands[1]]);
      renamed[id] = seed_from(
          colors[id].emplace(result.add(node.prim, operands, node.attributes(), node.origin)));
    } else {
      renamed[id] = result.add_copy(node, renamed);
    }
  }
  result.outputs = {renamed[sweep.outputs[0]]};
  return result;
}

/// The results of a sweep whose last input is a colour, for each of `count`, one after another.
Tensor sweep_colors(const Graph& sweep, List inputs, int64_t count) {
  Batch batch{followed_by(inputs, std::array{arange(count, {int32})}), Mask(inputs.size())};
  batch.mapped.push_back(true);
  return flatten(evaluate_batched(sweep, batch, Dim(count)).with_mapped_axis(Dim(count))[0]);
}

/// The backend of the compiled function that the graph calls.
BackendPointer backend_for(const Graph& function) {
  for (NodeId id = 0; id < function.size(); ++id) {
    if (function[id].callee())
      return derivatives_backend(region_of(function[id].as<attr::Call>())->backend());
  }
  return eager_backend();
}

/// A pattern, and where each entry is among the results of the forward sweeps, and then those of
/// the reverse ones.
struct PlacedEntries {
  Rows rows;
  std::vector<int64_t> places = {};
};

PlacedEntries triangle_of(PlacedEntries all, sparse::Triangle triangle) {
  if (triangle == sparse::Triangle::Both) return all;
  PlacedEntries part{{all.rows.width}};
  auto place = all.places.begin();
  for (size_t row = 0; row < all.rows.size(); ++row) {
    for (const int64_t column : all.rows[row]) {
      if (triangle == sparse::Triangle::Lower ? std::cmp_less_equal(column, row)
                                              : std::cmp_greater_equal(column, row)) {
        part.rows.columns.push_back(column);
        part.places.push_back(*place);
      }
      ++place;
    }
    part.rows.starts.push_back(std::ssize(part.rows.columns));
  }
  return part;
}

/// `place(row, column)` is called for the entries in order.
PlacedEntries placed(Rows rows, FunctionRef<int64_t(size_t, size_t)> place) {
  PlacedEntries entries{std::move(rows)};
  entries.places.reserve(entries.rows.columns.size());
  for (size_t row = 0; row < entries.rows.size(); ++row) {
    for (const int64_t column : entries.rows[row])
      entries.places.push_back(place(row, static_cast<size_t>(column)));
  }
  return entries;
}

/// How the entries of a Jacobian are computed.
struct SweepPlan {
  PlacedEntries entries;
  sparse::Sweeps sweeps;
  std::set<size_t> indices;
  /// It takes the function's inputs, then the first of `colors` if there are any, and a colour.
  Graph forward;
  /// Those of the columns and of the rows, unless the seeds are constants.
  Tensors colors = {};
};

SweepPlan plan_sweeps(const Graph& forward, List inputs) {
  std::optional<Stages> stages = Stages::of(forward);
  FoundPattern found = find_pattern(stages ? stages->by_slots() : forward, inputs);
  const auto height = static_cast<int64_t>(found.rows.size());
  std::vector<int32_t> colors;
  if (stages) std::tie(found.rows, colors) = stages->color(found.rows);
  if (stages && !colors.empty()) {
    auto next = colors.begin();
    const auto place = [&](size_t row, size_t) {
      return *next++ * height + static_cast<int64_t>(row);
    };
    return {placed(std::move(found.rows), place),
            {stages->color_count(), 0},
            found.indices,
            stages->with_constant_seeds()};
  }
  const Coloring coloring = color(found.rows);
  const auto place = [&, width = found.rows.width](size_t row, size_t column) {
    return coloring.is_forward(row, column)
               ? coloring.columns.of[column] * height + static_cast<int64_t>(row)
               : coloring.columns.count * height + coloring.rows.of[row] * width +
                     static_cast<int64_t>(column);
  };
  return {placed(std::move(found.rows), place),
          {coloring.columns.count, coloring.rows.count},
          found.indices,
          with_colors(forward),
          {tensor(coloring.columns.of), tensor(coloring.rows.of)}};
}

}  // namespace

Compression::Compression(Graph function, List inputs, std::optional<sparse::Triangle> hessian)
    : function_(std::move(function)) {
  const Isolation isolation;
  const Graph flat = flatten_calls(function_);
  const Graph vector = hessian ? gradient_of(flat) : flat;
  SweepPlan plan = plan_sweeps(sweep_of(vector, Direction::Forward), inputs);
  for (const size_t input : plan.indices) indices_[input] = retained(inputs[input]);
  const auto [entries, entry_places] =
      triangle_of(std::move(plan.entries), hessian.value_or(sparse::Triangle::Both));
  const auto height = static_cast<int64_t>(entries.size());
  pattern_ = {{height, entries.width}, tensor(entries.starts), tensor(entries.columns)};
  sweeps_ = plan.sweeps;
  const int64_t swept = sweeps_.forward * height + sweeps_.reverse * entries.width;
  tables_ = followed_by(plan.colors,
                        std::array{tensor(entry_places, {swept > INT32_MAX ? int64 : int32})});

  std::vector<TensorType> types = input_types(vector);
  const DType dtype = promote_types(types[0].dtype, output_types(vector)[0].dtype);
  for (const Tensor& table : tables_) types.push_back(type_of(table));
  Graph values = capture_graph(types, [&](List in) {
    const List own = in.first(inputs.size()), tables = in.subspan(inputs.size());
    std::vector<Tensor> results;
    if (sweeps_.forward > 0)
      results.push_back(sweep_colors(plan.forward, in.first(inputs.size() + plan.colors.size() / 2),
                                     sweeps_.forward));
    if (sweeps_.reverse > 0) {
      results.push_back(sweep_colors(with_colors(sweep_of(vector, Direction::Reverse)),
                                     followed_by(own, tables.subspan(1, 1)), sweeps_.reverse));
    }
    if (results.empty()) return Tensors{zeros(0, {dtype})};
    const Tensor all = results.size() == 1 ? results[0] : concat(results);
    // Clamping changes no place, but saves their check.
    const Tensor places = minimum(maximum(tables.back().to(int64), 0), all.size(0) - 1);
    return Tensors{apply(Prim::Gather, {all, places}, attr::Along{0}).to(dtype)};
  });
  region_ = std::make_shared<const Region>(hessian ? "sparse.hessian" : "sparse.jacobian",
                                           std::move(values), backend_for(function_));
}

Tensor Compression::values(List inputs) const {
  Tensors all = followed_by(inputs, tables_);
  for (const auto& [input, index] : indices_) {
    if (is_tracer(all[input]))
      all[input] = unless_faulty(index, any(all[input] != index), CheckRole::Pattern);
  }
  return call(region_, all, {})[0];
}

}  // namespace gradfuse::detail
