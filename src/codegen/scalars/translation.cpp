#include "codegen/scalars/translation.h"

#include <algorithm>

#include "core/number.h"
#include "ir/passes.h"
#include "ir/updates.h"
#include "ir/view.h"

namespace gradfuse::detail::codegen {
namespace {

/// Bounds the recursion. What lies further back is read from memory.
constexpr int most_spelt_depth = 32;

}  // namespace

void Translation::add_member(NodeId id) {
  const Cut& cut = small_.cut(id);
  values_[{id, cut.result}] = compute(id, cut, 0);
}

void Translation::add_output(NodeId member) {
  const int axis = small_.cut(member).result;
  program_.outputs.push_back({outputs_.size(), axis, small_.part_of(member, axis)});
  program_.results.push_back(values_.at({member, axis}));
  outputs_.push_back(member);
}

uint32_t Translation::port_for(NodeId id, int axis) {
  const auto [entry, is_new] =
      ports_.try_emplace({id, axis}, static_cast<uint32_t>(inputs_.size()));
  if (is_new) {
    program_.inputs.push_back({inputs_.size(), axis, small_.part_of(id, axis)});
    inputs_.push_back(id);
  }
  return entry->second;
}

SmallTensor Translation::value(NodeId id, int axis, int depth) {
  const Shape shape = small_.part_of(id, axis);
  if (const auto known = values_.find({id, axis}); known != values_.end())
    return {shape, known->second};
  Scalars elements;
  if (const std::optional<Cut> cut =
          depth < most_spelt_depth ? small_.cut_to_spell(id, axis) : std::nullopt) {
    elements = compute(id, *cut, depth + 1);
  } else {
    const uint32_t input = port_for(id, axis);
    for (int64_t i = 0; i < hint(product(shape)); ++i)
      elements.push_back(builder_.add({.kind = ScalarStep::Kind::Load,
                                       .dtype = graph_[id].type().dtype,
                                       .input = input,
                                       .position = i}));
  }
  return {shape, values_[{id, axis}] = elements};
}

Scalars Translation::positions(int64_t count, int axis) {
  const StepId first =
      axis == uncut ? builder_.constant(int64, false)
                    : builder_.apply(Prim::Mul, {builder_.add({ScalarStep::Kind::Example, int64}),
                                                 builder_.constant(int64, count)});
  Scalars elements;
  for (int64_t i = 0; i < count; ++i)
    elements.push_back(builder_.apply(Prim::Add, {first, builder_.constant(int64, i)}));
  return elements;
}

Scalars Translation::checked(Scalars values, const ScalarProgram::Check& check) {
  const auto number = std::ssize(program_.checks);
  bool is_needed = false;
  for (StepId& value : values) {
    const Number* known = builder_.value_of(value);
    if (known && to_integer(*known) >= 0 && is_never_negative(check.bound - 1 - to_integer(*known)))
      continue;
    value = builder_.add({.kind = ScalarStep::Kind::Map,
                          .dtype = int64,
                          .prim = Prim::CheckIndex,
                          .operands = {value},
                          .position = number});
    is_needed = true;
  }
  if (is_needed) program_.checks.push_back(check);
  return values;
}

Scalars Translation::fetch(NodeId id, const SmallTensor& indices) {
  const Node& node = graph_[id];
  const size_t axis = node.attributes().axis();
  const uint32_t input = port_for(node.operands[0], small_.cut(id).operands[0]);
  View starts = View::row_major(program_.inputs[input].shape);
  starts.sizes = indices.shape;
  starts.strides[axis] = 0;
  Scalars elements;
  for (const int64_t position : places_of(starts)) {
    elements.push_back(builder_.add({.kind = ScalarStep::Kind::Fetch,
                                     .dtype = node.type().dtype,
                                     .operands = {indices.elements[elements.size()]},
                                     .input = input,
                                     .axis = static_cast<uint32_t>(axis),
                                     .position = position}));
  }
  return elements;
}

Scalars Translation::compute(NodeId id, const Cut& cut, int depth) {
  const Node& node = graph_[id];
  const Shape shape = small_.part_of(id, cut.result);
  const auto count = static_cast<size_t>(hint(product(shape)));
  nodes_.insert(id);
  if (node.prim == Prim::Constant)
    return Scalars(count, builder_.constant(node.type().dtype, node.as<attr::Constant>().value));
  if (node.prim == Prim::Iota) return positions(hint(shape[0]), cut.result);
  const bool fetches = node.prim == Prim::Gather && !small_.takes_elements(id, 0);
  std::vector<SmallTensor> in(node.operands.size());
  for (size_t i = fetches ? 1 : 0; i < in.size(); ++i)
    in[i] = value(node.operands[i], cut.operands[i], depth);
  if (node.prim == Prim::Result) {
    const auto all = std::span(in[0].elements);
    const auto own = node.as<attr::Result>().position == 0 ? all.first(count) : all.last(count);
    return {own.begin(), own.end()};
  }
  if (const auto* check = node.attributes().find<attr::Check>())
    return checked(in[0].elements, {check->bound, check->role, node.origin});
  if (info(node.prim).can_fail == CanFail::OnBadIndex) {
    const Dim& bound = graph_[node.operands[0]].type().shape[node.attributes().axis()];
    if (!is_safe_index(graph_, node.operands[1], bound))
      in[1].elements = checked(in[1].elements, {bound, CheckRole::Index, node.origin});
  }
  if (fetches) return fetch(id, in[1]);
  if (info(node.prim).kind != PrimKind::Factorization)
    return compute_elements(builder_, node, in, shape);
  if (can_raise(node))
    checked(first_zero_pivots(builder_, in[2]), {1, CheckRole::Invertible, node.origin});
  return factorize_elements(builder_, node, in);
}

}  // namespace gradfuse::detail::codegen
