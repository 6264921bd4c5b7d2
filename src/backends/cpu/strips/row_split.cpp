#include "backends/cpu/strips/row_split.h"

#include <algorithm>
#include <map>

#include "backends/cpu/options.h"
#include "codegen/lower/cuts.h"
#include "ir/passes.h"
#include "ir/updates.h"

namespace gradfuse::detail::cpu {
namespace {

using Role = RowSplit::Role;

/// Each strip is one task, and each reads all the weights, so more strips mean more traffic.
constexpr int64_t most_strips = 16;
/// A scan with less arithmetic than this, over all its steps, is too short to gain from a split.
constexpr int64_t least_operations = 1'000'000;
/// With less in its largest value, a strip's kernels would take longer to start than to run.
constexpr int64_t least_strip_bytes = 2048;
/// Bounds the recursion of `demand`.
constexpr int most_steps_from_a_constant = 16;

int64_t bytes_of(const TensorType& type) {
  return hint(type.numel()) * static_cast<int64_t>(itemsize(type.dtype));
}

/// Follows the batch axis, the first of the carries and slices, through a scan's body. If every
/// node can be cut along it, this builds the body for one strip.
class Splitter {
 public:
  Splitter(const Control& scan, Dim rows, int64_t strips)
      : scan_(scan),
        body_(scan.bodies[0]),
        rows_(std::move(rows)),
        split_{strips, 1},
        axes_(body_.size(), uncut),
        uses_(count_uses(body_)) {
    for (size_t i = scan.constants; i < body_.inputs().size(); ++i) {
      if (has_rows(body_.inputs()[i])) axes_[body_.inputs()[i]] = 0;
    }
  }

  std::optional<RowSplit> run() {
    std::vector<std::optional<Cut>> cuts(body_.size());
    for (NodeId id = 0; id < body_.size(); ++id) {
      if (has_several_results(body_[id].prim)) return std::nullopt;
      if (std::ranges::all_of(body_[id].operands, [&](NodeId x) { return axes_[x] == uncut; }))
        continue;
      const std::optional<Cut> cut = cuts[id] = cut_after_operands(id);
      if (!cut) return std::nullopt;
      axes_[id] = cut->result;
    }
    if (!find_roles(cuts)) return std::nullopt;
    return build(cuts);
  }

 private:
  bool has_rows(NodeId id) const {
    return body_[id].type().rank() > 0 && same(body_[id].type().shape[0], rows_);
  }

  std::optional<Cut> cut_after_operands(NodeId id) {
    const Node& node = body_[id];
    if (std::ranges::any_of(node.operands, [&](NodeId x) { return axes_[x] == summed; }))
      return cut_of_terms(id);
    for (const Cut& cut : cuts_of(body_, id)) {
      bool agrees = suits(split_, body_, id, cut);
      for (size_t i = 0; i < cut.operands.size(); ++i)
        agrees = agrees &&
                 (axes_[node.operands[i]] == uncut || axes_[node.operands[i]] == cut.operands[i]);
      if (agrees) return cut;
    }
    return std::nullopt;
  }

  /// The cut of a node with a `summed` operand, of which each strip has only its own term. Only
  /// operations that commute with adding up the terms are allowed: reshaping, permuting, negating,
  /// widening and adding. One whole value that nothing else reads may be added too, which has to be
  /// a carry.
  std::optional<Cut> cut_of_terms(NodeId id) {
    const Node& node = body_[id];
    const bool widens = node.prim == Prim::Cast && node.type().dtype == float64 &&
                        is_floating_point(body_[node.operands[0]].type().dtype);
    const bool rearranges = widens || node.prim == Prim::Reshape || node.prim == Prim::Permute ||
                            node.prim == Prim::Neg;
    if (!rearranges && node.prim != Prim::Add) return std::nullopt;
    Cut cut{summed};
    for (const NodeId operand : node.operands) {
      cut.operands.push_back(axes_[operand]);
      const auto base = bases_.find(operand);
      if (axes_[operand] == summed && base == bases_.end()) continue;
      if (rearranges || uses_[operand] != 1 ||
          !bases_.emplace(id, base == bases_.end() ? operand : base->second).second)
        return std::nullopt;
    }
    return cut;
  }

  /// Records that each strip needs the node `id` cut along `axis`, and returns whether that is
  /// possible. A node that does not depend on the rows, such as a broadcast constant, is cut on
  /// demand, together with the operands that it is made from.
  bool demand(NodeId id, int axis, int steps = 0) {
    if (axes_[id] != uncut) return axes_[id] == axis;
    if (demanded_.contains({id, axis})) return true;
    const Node& node = body_[id];
    std::vector<Cut> cuts = cuts_of(body_, id);
    if (axis == uncut || node.prim == Prim::Input) cuts = {{axis}};
    const auto cut = std::ranges::find(cuts, axis, &Cut::result);
    if (cut == cuts.end() || steps > most_steps_from_a_constant || !suits(split_, body_, id, *cut))
      return false;
    for (size_t i = 0; i < cut->operands.size(); ++i) {
      if (!demand(node.operands[i], cut->operands[i], steps + 1)) return false;
    }
    demanded_.emplace(std::pair(id, axis), *cut);
    return true;
  }

  bool find_roles(const std::vector<std::optional<Cut>>& cuts) {
    for (NodeId id = 0; id < body_.size(); ++id) {
      const Cut cut = cuts[id].value_or(Cut{uncut});
      // A node with no use is a check, which each strip then makes.
      if (!cuts[id] && uses_[id] == 0 && body_[id].prim != Prim::Input && !demand(id, uncut))
        return false;
      for (size_t i = 0; i < cut.operands.size(); ++i) {
        if (!demand(body_[id].operands[i], cut.operands[i])) return false;
      }
    }
    const size_t inputs = body_.inputs().size();
    roles_.resize(inputs);
    for (size_t i = 0; i < body_.outputs.size(); ++i) {
      const NodeId output = body_.outputs[i];
      const bool carries = i < scan_.carries;
      const NodeId carry = carries ? body_.inputs()[scan_.constants + i] : output;
      const bool total = carries && bases_.contains(output) && bases_[output] == carry &&
                         axes_[carry] == uncut && uses_[output] == 1;
      if (total) roles_[scan_.constants + i] = Role::Total;
      roles_.push_back(total ? Role::Total : axes_[carry] == uncut ? Role::Shared : Role::Rows);
      if (!total && !demand(output, roles_.back() == Role::Rows ? 0 : uncut)) return false;
    }
    return find_roles_of_inputs();
  }

  bool find_roles_of_inputs() {
    std::vector<NodeId> whole_values;
    std::map<NodeId, int> parts;
    for (const auto& [key, cut] : demanded_) {
      if (key.second == uncut) whole_values.push_back(key.first);
      if (key.second == uncut || body_[key.first].prim != Prim::Input) continue;
      if (key.second != 0) return false;
      parts.insert(key);
    }
    is_whole_ = ancestors(body_, whole_values);
    for (size_t i = 0; i < body_.inputs().size(); ++i) {
      const NodeId id = body_.inputs()[i];
      if (parts.contains(id) && (is_whole_[id] || i >= scan_.constants)) return false;
      if (parts.contains(id) || axes_[id] == 0) roles_[i] = Role::Rows;
    }
    return true;
  }

  RowSplit build(const std::vector<std::optional<Cut>>& cuts) const {
    Graph strip;
    std::map<std::pair<NodeId, int>, NodeId> made;
    for (size_t i = 0; i < body_.inputs().size(); ++i) {
      const TensorType& type = body_[body_.inputs()[i]].type();
      const int axis = roles_[i] == Role::Rows ? 0 : uncut;
      made[{body_.inputs()[i], axis}] =
          strip.add_input({type.dtype, split_.strip_of(type.shape, axis, 1)});
    }
    const auto add = [&](NodeId id, const Cut& cut) {
      NodeIds operands = body_[id].operands;
      for (size_t i = 0; i < operands.size(); ++i)
        operands[i] = made.at({operands[i], cut.result == uncut ? uncut : cut.operands[i]});
      made[{id, cut.result}] = add_strip(strip, body_[id], cut, operands, split_, 1);
    };
    for (NodeId id = 0; id < body_.size(); ++id) {
      if (body_[id].prim == Prim::Input) continue;
      if (const std::optional<Cut>& cut = cuts[id]) add(id, *cut);
      if (is_whole_[id]) add(id, {uncut});
      for (auto part = demanded_.lower_bound({id, 0});
           part != demanded_.end() && part->first.first == id; ++part)
        add(id, part->second);
    }
    for (size_t i = 0; i < body_.outputs.size(); ++i) {
      constexpr std::array axes = {uncut, 0, summed};
      strip.outputs.push_back(made.at(
          {body_.outputs[i], axes[static_cast<size_t>(roles_[body_.inputs().size() + i])]}));
    }
    Control control = scan_;
    control.bodies[0] = std::move(strip);
    return {hint(split_.units), std::make_shared<const Subgraph>(std::move(control)), roles_};
  }

  const Control& scan_;
  const Graph& body_;
  Dim rows_;
  Split split_;
  /// For each node, the axis along which the rows lie. It may also be `summed`, or `uncut` for a
  /// node that does not depend on them.
  std::vector<int> axes_;
  std::vector<int> uses_;
  /// For a node that adds the strips' terms to one whole value, such as a carry: that value.
  std::map<NodeId, NodeId> bases_;
  std::map<std::pair<NodeId, int>, Cut> demanded_;
  std::vector<bool> is_whole_;
  std::vector<Role> roles_;
};

/// Whether the strips update the same carries in place as the whole scan, each its own rows.
bool updates_own_rows(const Control& scan, const RowSplit& split) {
  const UpdatedInputs updated = updated_inputs(scan);
  return updated == updated_inputs(*split.scan->control()) &&
         std::ranges::all_of(updated, [&](std::optional<size_t> input) {
           return !input || split.roles[*input] == Role::Rows;
         });
}

/// Into how many strips `rows` rows are best cut, or 1.
int64_t count_strips(const Control& scan, int64_t rows, const Caches& caches) {
  const Graph& body = scan.bodies[0];
  const Substitution typical(body.symbols, concrete(body.symbols));
  int64_t operations = 0, largest = 0, weights = 0;
  bool sums_products = false;
  for (NodeId id = 0; id < body.size(); ++id) {
    const Node& node = body[id];
    operations += count_operations(body, id, typical);
    if (node.type().rank() > 0 && hint(node.type().shape[0]) % rows == 0 &&
        info(node.prim).kind == PrimKind::Elementwise)
      largest = std::max(largest, bytes_of(node.type()));
    if (node.prim != Prim::Contract) continue;
    const bool over_rows =
        is(body[node.operands[0]].type().shape.back(), rows) && !is(node.type().shape[0], rows);
    sums_products = sums_products || over_rows;
    weights += bytes_of(over_rows ? node.type() : body[node.operands[1]].type());
  }
  if (static_cast<double>(operations) * static_cast<double>(hint(scan.length)) < least_operations)
    return 1;
  // Each strip reads all the weights in every step. From beyond the cache, that takes many rows to
  // hide.
  const bool cached = weights <= caches.second / 2;
  // It also writes all of any weight's gradient that the loop sums.
  const int64_t least_rows = weights == 0 ? 1 : !cached ? 64 : sums_products ? 32 : 8;
  int64_t strips = std::min({most_strips, rows / least_rows, largest / least_strip_bytes});
  while (strips > 1 && (rows % strips != 0 || strips % 2 != 0)) --strips;
  return cached || strips >= 8 ? std::max<int64_t>(strips, 1) : 1;
}

}  // namespace

std::optional<RowSplit> split_rows(const Subgraph& scan, const Caches& caches) {
  const Control& control = *scan.control();
  const Graph& body = control.bodies[0];
  // The batch is the first axis of the last carry: a backward scan has its totals first.
  for (size_t i = control.carries; control.kind == Control::Kind::Scan && i-- > 0;) {
    const Shape& shape = body[body.outputs[i]].type().shape;
    if (shape.empty()) continue;
    if (shape[0].is_symbolic() || hint(shape[0]) < 2) break;
    const int64_t strips = count_strips(control, hint(shape[0]), caches);
    std::optional<RowSplit> split =
        strips > 1 ? Splitter(control, shape[0], strips).run() : std::nullopt;
    if (split && same(split->scan->graph().symbols, scan.graph().symbols) &&
        updates_own_rows(control, *split))
      return split;
    break;
  }
  return std::nullopt;
}

}  // namespace gradfuse::detail::cpu
