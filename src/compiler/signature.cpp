#include "compiler/signature.h"

#include <algorithm>
#include <unordered_map>

#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/tree.h"

namespace gradfuse::detail {
namespace {

/// The reason is put into words only if it is asked for.
template <class Explain>
bool miss(std::string* reason, const Explain& explain) {
  if (reason) *reason = explain();
  return false;
}

/// Sizes 0 and 1 broadcast and reduce differently, so they are never symbols.
bool may_be_symbol(const Dim& size) { return is_symbol(size) || size > 1; }

}  // namespace

Arguments::Arguments(const std::type_info& types, WriteTrees write)
    : types(types), write(write), flat(flatten_written(write)) {
  for (size_t leaf = 0; leaf < flat.leaves.size(); ++leaf) {
    if (const Variable* variable = flat.leaves[leaf].variable()) {
      variables.emplace_back(variable->id(), leaf);
    }
  }
  std::ranges::sort(variables);
}

std::optional<size_t> Arguments::find(const Variable& variable) const {
  if (variables.empty()) return std::nullopt;
  const auto found = std::ranges::lower_bound(variables, std::pair(variable.id(), size_t{0}));
  if (found == variables.end() || found->first != variable.id()) return std::nullopt;
  return found->second;
}

Signature::Leaf Signature::describe(const Arguments& arguments, size_t leaf) {
  const tree::Leaf& given = arguments.flat.leaves[leaf];
  const Variable* variable = given.variable();
  if (!variable) return {Kind::Tensor, type_of_leaf(given), std::nullopt};
  const Kind kind = variable->trainable() ? Kind::Trainable : Kind::Frozen;
  return {cell_of(*variable).holder ? Kind::Holder : kind, type_of_leaf(given),
          arguments.find(*variable)};
}

Signature::Signature(const Arguments& arguments, const Signature* earlier,
                     std::optional<bool> dynamic)
    : types_(&arguments.types),
      structure_(arguments.flat.structure),
      statics_(describe_written(arguments.write).statics) {
  for (size_t i = 0; i < arguments.flat.leaves.size(); ++i) {
    Leaf& leaf = leaves_.emplace_back(describe(arguments, i));
    for (size_t axis = 0; leaf.kind == Kind::Tensor && axis < leaf.type.rank(); ++axis) {
      Dim& size = leaf.type.shape[axis];
      const bool changed = earlier && !same(earlier->shape_of(i)[axis], size);
      if (!size.is_symbolic() && !dynamic.value_or(changed)) continue;
      size = may_be_symbol(size) ? make_symbol(hint(size)) : size.specialize();
      if (size.is_symbolic()) symbols_.push_back(size);
    }
  }
}

void Signature::restrict_to(const Captured& captured, const Arguments& arguments) {
  guards_ = captured.guards;
  phase_ = captured.phase;
  for (const Feeds::VariableUse& use : captured.feeds.variables) {
    if (use.closed_over) closed_over_.emplace_back(*use.closed_over, use.leaf);
  }
  if (!captured.depends_on_identity) return;
  for (const Feeds::Outside& outside : captured.feeds.outside)
    outside_ids_.push_back(id_of(outside.value));
  identities_ = identities(arguments);
}

std::vector<size_t> Signature::identities(const Arguments& arguments) const {
  std::unordered_map<uint64_t, size_t> first;
  for (const uint64_t id : outside_ids_) first.try_emplace(id, first.size());
  std::vector<size_t> found;
  for (const tree::Leaf& leaf : arguments.flat.leaves) {
    found.push_back(first.try_emplace(id_of_leaf(leaf), first.size()).first->second);
  }
  return found;
}

bool Signature::aliases_match(const Arguments& arguments, std::string* reason) const {
  for (const auto& [variable, leaf] : closed_over_) {
    if (arguments.find(variable) == leaf) continue;
    return miss(reason,
                [] { return "the arguments share other cells with the function's closure"; });
  }
  if (identities_.empty()) return true;
  if (Capture* outer = current_capture()) outer->depend_on_identity();
  return identities(arguments) == identities_ ||
         miss(reason, [] { return "other arguments are the very tensor that a tape watches"; });
}

std::string Signature::explain_structure(const Arguments& arguments) const {
  const auto now = describe_written(arguments.write).statics;
  const auto [before, after] = std::ranges::mismatch(statics_, now);
  if (*types_ != arguments.types || before == statics_.end() || after == now.end()) {
    return "the arguments have other C++ types";
  }
  return fmt::format("argument {} is {}, and was {}", after->first, after->second, before->second);
}

bool Signature::has_form_of(const Arguments& arguments, std::string* reason) const {
  if (*types_ != arguments.types || structure_ != arguments.flat.structure) {
    return miss(reason, [&] { return explain_structure(arguments); });
  }
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const Leaf& leaf = leaves_[i];
    const TensorType& type = type_of_leaf(arguments.flat.leaves[i]);
    const auto name = [&] { return name_leaf("argument", arguments.write, i); };
    if (type.dtype != leaf.type.dtype || type.rank() != leaf.type.rank() ||
        (leaf.kind != Kind::Tensor && !same(type, leaf.type))) {
      return miss(reason,
                  [&] { return fmt::format("{} is {}, and was {}", name(), type, leaf.type); });
    }
    if (leaf.kind == Kind::Tensor) continue;
    const Leaf now = describe(arguments, i);
    if (now.kind != leaf.kind) {
      return miss(reason, [&] { return name() + " differs in whether it is trainable"; });
    }
    if (now.first != leaf.first) {
      return miss(reason, [&] { return name() + " differs in which arguments share its cell"; });
    }
  }
  return true;
}

bool Signature::matches(const Arguments& arguments, Shape& sizes, std::string* reason) const {
  if (!has_form_of(arguments, reason)) return false;
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const TensorType& wanted = leaves_[i].type;
    const TensorType& type = type_of_leaf(arguments.flat.leaves[i]);
    for (size_t axis = 0; leaves_[i].kind == Kind::Tensor && axis < type.rank(); ++axis) {
      const Dim& size = type.shape[axis];
      if (wanted.shape[axis].is_symbolic() && may_be_symbol(size)) {
        sizes.push_back(size);
      } else if (!same(wanted.shape[axis], may_be_symbol(size) ? size : size.specialize())) {
        return miss(reason, [&] {
          return fmt::format("{} is {}, and was {}", name_leaf("argument", arguments.write, i),
                             type, wanted);
        });
      }
    }
  }
  if (phase_ && phase_ != current_phase())
    return miss(reason, [] { return "the phase is another"; });
  if (!aliases_match(arguments, reason)) return false;
  if (guards_.empty()) return true;
  const Substitution values(symbols_, sizes);
  for (const Guard& guard : guards_) {
    if (guard.holds(values)) continue;
    return miss(reason,
                [&] { return fmt::format("{} fails for {} = {}", guard, symbols_, sizes); });
  }
  return true;
}

}  // namespace gradfuse::detail
