#include "compiler/signature.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/tree.h"

namespace gradfuse::detail {
namespace {

/// Returns false, for a failed match. `explain` is called only if a reason is wanted, to keep
/// misses cheap.
template <class Explain>
bool miss(std::string* reason, const Explain& explain) {
  if (reason) *reason = explain();
  return false;
}

/// Sizes 0 and 1 broadcast and reduce differently, so they are never symbols.
bool may_be_symbol(const Dim& size) { return is_symbol(size) || size > 1; }

SizeMark mark_of(const tree::Leaf& leaf, size_t axis) {
  const auto& marks = state_of(*leaf.tensor()).marks;
  return marks ? (*marks)[axis] : SizeMark();
}

std::vector<std::pair<std::string, std::string>> context_of(const Arguments& arguments) {
  if (!arguments.write_context) return {};
  return describe_written(*arguments.write_context).statics;
}

}  // namespace

Arguments::Arguments(const std::type_info& types, WriteTrees write, const WriteTrees* write_context)
    : types(types), write(write), flat(flatten_written(write)), write_context(write_context) {
  if (write_context) {
    tree::Flat statics;
    TreeWriter writer(statics);
    (*write_context)(writer);
    context = std::move(statics.structure);
  }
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
  const Cell& cell = cell_of(*variable);
  Kind kind = cell.trainable ? Kind::Trainable : Kind::Frozen;
  if (cell.holder) kind = Kind::Holder;
  if (cell.read_only) kind = cell.trainable ? Kind::TrainableValue : Kind::FrozenValue;
  return {kind, type_of_leaf(given), arguments.find(*variable)};
}

Signature::Signature(const Arguments& arguments)
    : types_(&arguments.types),
      structure_(arguments.flat.structure),
      context_(arguments.context),
      statics_(describe_written(arguments.write).statics),
      context_statics_(context_of(arguments)) {
  for (size_t i = 0; i < arguments.flat.leaves.size(); ++i)
    leaves_.push_back(describe(arguments, i));
}

Signature::Signature(const Arguments& arguments, const Signature& like) : Signature(arguments) {
  for (size_t i = 0; i < leaves_.size(); ++i) leaves_[i].type = like.leaves_[i].type;
  symbols_ = like.symbols_;
  guards_ = like.guards_;
}

Signature::Signature(const Arguments& arguments, const Signature* earlier,
                     std::optional<bool> dynamic)
    : Signature(arguments) {
  for (size_t i = 0; i < leaves_.size(); ++i) {
    Leaf& leaf = leaves_[i];
    for (size_t axis = 0; leaf.kind == Kind::Tensor && axis < leaf.type.rank(); ++axis) {
      Dim& size = leaf.type.shape[axis];
      const bool changed = earlier && !same(earlier->shape_of(i)[axis], size);
      const SizeMark mark = mark_of(arguments.flat.leaves[i], axis);
      if (!size.is_symbolic() && !mark.dynamic.value_or(dynamic.value_or(changed))) continue;
      size = may_be_symbol(size) ? make_symbol(hint(size)) : size.specialize();
      if (!size.is_symbolic()) continue;
      symbols_.push_back(size);
      if (mark.min > 2) guards_.push_back({size, Guard::Relation::Less, mark.min, false});
      if (mark.max < INT64_MAX)
        guards_.push_back({size, Guard::Relation::Less, mark.max + 1, true});
    }
  }
}

void Signature::add_guards(const Captured& captured) {
  for (const Guard& guard : captured.guards) add_once(guards_, guard);
  phase_ = captured.phase;
}

void Signature::restrict_to(const Captured& captured, const Arguments& arguments) {
  add_guards(captured);
  for (const Feeds::VariableUse& use : captured.feeds.variables) {
    if (use.closed_over)
      closed_over_.push_back({*use.closed_over, use.leaf, use.closed_over->trainable()});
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
  for (const auto& [variable, leaf, trainable] : closed_over_) {
    if (cell_of(variable).trainable != trainable)
      return miss(reason,
                  [] { return "a variable that it closes over has been frozen or thawed"; });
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
    return "the arguments have another structure or other types";
  }
  return fmt::format("argument {} is {}, and was {}", after->first, after->second, before->second);
}

std::string Signature::explain_context(const Arguments& arguments) const {
  const auto now = context_of(arguments);
  const auto [before, after] = std::ranges::mismatch(context_statics_, now);
  if (before == context_statics_.end() || after == now.end()) return "it closes over other things";
  return fmt::format("{} is {}, and was {}", after->first, after->second, before->second);
}

bool Signature::has_ranks_of(const Arguments& arguments, std::string* reason) const {
  if (context_ != arguments.context)
    return miss(reason, [&] { return explain_context(arguments); });
  if (leaves_.size() != arguments.flat.leaves.size())
    return miss(reason, [&] { return explain_structure(arguments); });
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const Leaf& leaf = leaves_[i];
    const tree::Leaf& given = arguments.flat.leaves[i];
    const TensorType& type = type_of_leaf(given);
    if ((leaf.kind == Kind::Tensor) != (given.tensor() != nullptr))
      return miss(reason, [&] { return explain_structure(arguments); });
    if (type.device != leaf.type.device) {
      return miss(reason, [&] {
        return fmt::format("{} is on {}, and was on {}", name_leaf("argument", arguments.write, i),
                           type.device, leaf.type.device);
      });
    }
    if (type.dtype != leaf.type.dtype || type.rank() != leaf.type.rank() ||
        (leaf.kind != Kind::Tensor && !same(type, leaf.type))) {
      return miss(reason, [&] {
        return fmt::format("{} is {}, and was {}", name_leaf("argument", arguments.write, i), type,
                           leaf.type);
      });
    }
  }
  return true;
}

bool Signature::variables_match(const Arguments& arguments, std::string* reason) const {
  for (size_t i = 0; i < leaves_.size() && !arguments.variables.empty(); ++i) {
    const Leaf& leaf = leaves_[i];
    if (leaf.kind == Kind::Tensor) continue;
    const auto name = [&] { return name_leaf("argument", arguments.write, i); };
    const Leaf now = describe(arguments, i);
    if (now.kind != leaf.kind)
      return miss(reason, [&] { return name() + " differs in whether it is trainable"; });
    if (now.first != leaf.first)
      return miss(reason, [&] { return name() + " differs in which arguments share its cell"; });
  }
  return true;
}

bool Signature::matches(const Arguments& arguments, Shape& sizes, std::string* reason) const {
  if (!has_structure_of(arguments))
    return miss(reason, [&] { return explain_structure(arguments); });
  if (!fits(arguments, sizes, reason) || !variables_match(arguments, reason)) return false;
  if (default_dtype_ != thread_state.default_dtype)
    return miss(reason, [] { return "the default dtype is another"; });
  if (phase_ && phase_ != current_phase())
    return miss(reason, [] { return "the phase is another"; });
  return aliases_match(arguments, reason);
}

bool Signature::fits(const Arguments& arguments, Shape& sizes, std::string* reason) const {
  if (!has_ranks_of(arguments, reason)) return false;
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const TensorType& wanted = leaves_[i].type;
    const TensorType& type = type_of_leaf(arguments.flat.leaves[i]);
    for (size_t axis = 0; leaves_[i].kind == Kind::Tensor && axis < type.rank(); ++axis) {
      const Dim& size = type.shape[axis];
      if (wanted.shape[axis].is_symbolic() && may_be_symbol(size)) {
        if (mark_of(arguments.flat.leaves[i], axis).dynamic == false)
          return miss(reason, [&] {
            return fmt::format("axis {} of {} is marked static", axis,
                               name_leaf("argument", arguments.write, i));
          });
        sizes.push_back(size);
      } else if (!same(wanted.shape[axis], may_be_symbol(size) ? size : size.specialize())) {
        return miss(reason, [&] {
          return fmt::format("{} is {}, and was {}", name_leaf("argument", arguments.write, i),
                             type, wanted);
        });
      }
    }
  }
  if (guards_.empty()) return true;
  const Substitution values(symbols_, sizes);
  for (const Guard& guard : guards_) {
    if (guard.holds(values)) continue;
    return miss(reason,
                [&] { return fmt::format("{} fails for {} = {}", guard, symbols_, sizes); });
  }
  return true;
}

std::vector<std::string> Signature::describe_sizes(const Arguments& arguments) const {
  std::vector<std::string> lines;
  for (const std::string& path : describe_written(arguments.write).leaf_paths)
    lines.push_back(fmt::format("argument {} is {}", path, leaves_[lines.size()].type));
  for (const Guard& guard : guards_) lines.push_back(to_string(guard));
  return lines;
}

std::vector<std::string> Signature::describe_guards(const Arguments& arguments) const {
  constexpr std::array kinds = {"",
                                "a holder of ",
                                "an untrainable variable of ",
                                "a trainable variable of ",
                                "an untrainable value of ",
                                "a trainable value of "};
  std::vector<std::string> lines;
  const TreeDescription description = describe_written(arguments.write);
  for (size_t i = 0; i < leaves_.size(); ++i) {
    const auto& [kind, type, first] = leaves_[i];
    lines.push_back(fmt::format("argument {} is {}{}", description.leaf_paths[i],
                                kinds[static_cast<size_t>(kind)], type));
    if (first && first != i) lines.back() += ", the same as " + description.leaf_paths[*first];
  }
  // A path may have several entries. Only the last, which is its value, is shown. Any before it
  // give its kind.
  const auto add_statics = [&](std::string_view role, const auto& statics, const auto& is_shown) {
    for (size_t i = 0; i < statics.size(); ++i) {
      const auto& [path, value] = statics[i];
      if (is_shown(path) && (i + 1 == statics.size() || statics[i + 1].first != path))
        lines.push_back(fmt::format("{}{} is {}", role, path, value));
    }
  };
  const std::set<std::string> leaf_paths(description.leaf_paths.begin(),
                                         description.leaf_paths.end());
  add_statics("argument ", statics_, [&](const std::string& path) {
    const auto inner = leaf_paths.lower_bound(path + ".");
    return !path.empty() && !leaf_paths.contains(path) &&
           (inner == leaf_paths.end() || !inner->starts_with(path + "."));
  });
  add_statics("", context_statics_, [](const std::string&) { return true; });
  for (const Guard& guard : guards_) lines.push_back(to_string(guard));
  if (phase_)
    lines.emplace_back(phase_ == Phase::Train ? "the phase is Train" : "the phase is Eval");
  if (!identities_.empty()) lines.emplace_back("the same arguments are one tensor");
  return lines;
}

}  // namespace gradfuse::detail
