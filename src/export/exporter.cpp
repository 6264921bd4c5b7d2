#include <set>
#include <unordered_map>

#include "compiler/whole_capture.h"
#include "core/cell.h"
#include "core/gpu/placement.h"
#include "core/tree.h"
#include "export/program.h"
#include "runtime/draws.h"

namespace gradfuse::detail {
namespace {

using compiler::GraphCaptureError;
using Types = std::vector<TensorType>;
using Guards = std::vector<Guard>;

/// Each combination of symbols that are 1 needs its own capture, so n symbols take 2^n captures.
/// With more symbols than this, only one at a time may be 1.
constexpr size_t most_combined_symbols = 4;

/// The program's copies of what its functions close over.
class Weights {
 public:
  explicit Weights(const std::vector<std::pair<std::string, tree::Leaf>>& named) {
    for (const auto& [path, leaf] : named) {
      if ((leaf.variable() || leaf.tensor()->defined()) && taken_.insert(path).second)
        names_.emplace(id_of_leaf(leaf), path);
    }
  }

  Variable of(const Variable& variable) {
    const auto known = copies_.find(variable.id());
    return known != copies_.end()
               ? known->second
               : add(variable.id(), "weight", load(real_cell(variable)), variable.trainable());
  }

  /// The weight for a tensor that a function uses. A function makes its constants anew in each
  /// capture, so to avoid storing duplicates this first takes an equal one out of `earlier`. If it
  /// has to make a new constant, it adds that to `made`.
  Variable of(const Tensor& tensor, std::vector<Variable>& earlier, std::vector<Variable>& made) {
    const auto known = copies_.find(id_of(tensor));
    if (known == copies_.end() && names_.contains(id_of(tensor)))
      return add(id_of(tensor), "", tensor, false);
    const auto equal = std::ranges::find_if(earlier, [&](const Variable& constant) {
      return known != copies_.end() ? constant.id() == known->second.id()
                                    : have_same_bits(load(cell_of(constant)), tensor);
    });
    if (equal != earlier.end()) {
      Variable found = *equal;
      earlier.erase(equal);
      return found;
    }
    if (known != copies_.end()) return known->second;
    return made.emplace_back(add(id_of(tensor), "constant", tensor, false));
  }

  std::map<std::string, Variable> all;

 private:
  Variable add(uint64_t id, std::string_view kind, const Tensor& value, bool trainable) {
    std::string name = names_.contains(id) ? names_[id] : "";
    for (size_t& number = counts_[kind]; name.empty(); ++number) {
      if (const std::string own = fmt::format("{}{}", kind, number); taken_.insert(own).second)
        name = own;
    }
    const Variable copy =
        make_variable(make_alias(placed(value, device_for({&value, 1}))), {.trainable = trainable});
    copies_.emplace(id, copy);
    return all.emplace(name, copy).first->second;
  }

  std::unordered_map<uint64_t, std::string> names_;
  std::set<std::string> taken_;
  std::map<std::string_view, size_t> counts_;
  std::unordered_map<uint64_t, Variable> copies_;
};

/// Substitutes `sizes` into the guards, and drops those that then always hold. Returns nothing if
/// one of them can never hold.
std::optional<Guards> with_sizes(const Guards& guards, const Substitution& sizes) {
  Guards left;
  for (Guard guard : guards) {
    guard.left = sizes(guard.left);
    guard.right = sizes(guard.right);
    const auto repeats = [&](const Guard& other) {
      return other.relation == guard.relation && other.answer == guard.answer &&
             same(other.left, guard.left) && same(other.right, guard.right);
    };
    if ((guard.left - guard.right).is_symbolic()) {
      if (std::ranges::none_of(left, repeats)) left.push_back(guard);
    } else if (!guard.holds({})) {
      return std::nullopt;
    }
  }
  return left;
}

/// Captures one signature.
class OverloadMaker {
 public:
  OverloadMaker(const MethodToExport& method, std::optional<bool> dynamic, Weights& weights)
      : method_(method),
        name_(fmt::format("the entry point \"{}\"", method.entry_point)),
        weights_(weights) {
    const std::vector<std::string> paths = leaf_paths(method.example.outline);
    const Leaves leaves = method.example.flat.leaves;
    require_defined(
        leaves, [&](size_t leaf) { return fmt::format("argument {} of {}", paths[leaf], name_); });
    for (const tree::Leaf& leaf : leaves) add_argument(leaf, dynamic.value_or(false));
  }

  Overload make() {
    Draft general = capture(types_, symbols_);
    keep_free_symbols(general);
    Overload overload{method_.example.outline, {finish(std::move(general))}};
    const size_t count = symbols_.size();
    const bool combines = count <= most_combined_symbols;
    for (size_t choice = 1; choice < (combines ? size_t{1} << count : count + 1); ++choice) {
      Shape ones, others;
      for (size_t i = 0; i < count; ++i)
        ((combines ? (choice >> i & 1) != 0 : choice == i + 1) ? ones : others)
            .push_back(symbols_[i]);
      if (std::optional<Draft> draft = capture_with_ones(ones, others, overload.cases[0]))
        overload.cases.push_back(finish(std::move(*draft)));
    }
    return overload;
  }

 private:
  struct Draft {
    Captured captured;
    Outline result;
  };
  struct SymbolicAxis {
    size_t leaf, axis;
    bool is_marked;
  };

  void add_argument(const tree::Leaf& leaf, bool dynamic) {
    TensorType type = type_of_leaf(leaf);
    const auto marks = leaf.tensor() ? state_of(*leaf.tensor()).marks : nullptr;
    for (size_t axis = 0; leaf.tensor() && axis < type.rank(); ++axis) {
      const SizeMark mark = marks ? (*marks)[axis] : SizeMark();
      Dim& size = type.shape[axis];
      if (!mark.dynamic.value_or(dynamic && hint(size) > 1) || mark.max < 2) continue;
      size = make_symbol(std::max<int64_t>(hint(size), 2));
      symbols_.push_back(size);
      axes_.push_back({types_.size(), axis, mark.dynamic.has_value()});
      if (mark.min > 1) ranges_.push_back({size, Guard::Relation::Less, mark.min, false});
      if (mark.max < INT64_MAX)
        ranges_.push_back({size, Guard::Relation::Less, mark.max + 1, true});
    }
    types_.push_back(std::move(type));
  }

  Draft capture(const Types& types, const Shape& symbols) const {
    Draft draft;
    const auto body = [&](const tree::Flat& arguments) {
      Outlined result = method_.body(arguments);
      draft.result = std::move(result.outline);
      return std::move(result.flat);
    };
    draft.captured =
        capture_whole({name_, Purpose::Export, method_.example.flat, body}, types, symbols);
    // A capture takes a symbolic size to be neither 0 nor 1.
    Guards& guards = draft.captured.guards;
    for (const TensorType& type : types) {
      for (const Dim& size : type.shape) {
        if (size.is_symbolic())
          guards.insert(guards.begin(), {size, Guard::Relation::Less, 2, false});
      }
    }
    return draft;
  }

  /// Drops the symbols that the capture found not to be free. Where the function needs a size to
  /// equal another size or a number, the graph already has that in the symbol's place.
  void keep_free_symbols(Draft& general) {
    const Types found = input_types(general.captured.graph);
    std::copy_n(found.begin(), types_.size(), types_.begin());
    Substitution equal_sizes;
    Shape free;
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const auto& [leaf, axis, is_marked] = axes_[i];
      const Dim& size = types_[leaf].shape[axis];
      if (is_marked && !size.is_symbolic()) {
        fail<ShapeError>("axis {} of argument {} is marked dynamic, but {} needs it to be {}", axis,
                         leaf_paths(method_.example.outline)[leaf], name_, size);
      }
      equal_sizes.bind(symbols_[i], size);
      if (same(size, symbols_[i])) free.push_back(size);
    }
    symbols_ = free;
    ranges_ = with_sizes(ranges_, equal_sizes).value_or(Guards());
    Guards& guards = general.captured.guards;
    guards = with_sizes(guards, equal_sizes).value_or(Guards());
    guards.insert(guards.begin(), ranges_.begin(), ranges_.end());
  }

  /// Captures the case in which the symbols in `ones` are 1. Returns nothing if the function
  /// refuses those sizes, or gives results that do not fit the buffers of the `general` case.
  std::optional<Draft> capture_with_ones(const Shape& ones, const Shape& others,
                                         const ProgramCase& general) const {
    Substitution sizes;
    for (const Dim& symbol : ones) sizes.bind(symbol, 1);
    std::optional<Guards> guards = with_sizes(ranges_, sizes);
    if (!guards) return std::nullopt;
    Types types = types_;
    std::optional<Draft> draft;
    try {
      for (TensorType& type : types) check_shape(type.shape = sizes(type.shape));
      draft = capture(types, others);
    } catch (const std::exception&) {
      return std::nullopt;
    }
    const auto fits = [&](const TensorType& own, const TensorType& wanted) {
      return own.dtype == wanted.dtype && same(own.numel(), sizes(wanted.numel()));
    };
    if (!std::ranges::equal(output_types(draft->captured.graph), output_types(general.graph()),
                            fits) ||
        leaf_paths(draft->result) != leaf_paths(general.result))
      return std::nullopt;
    for (const Dim& symbol : ones) guards->push_back({symbol, Guard::Relation::Equal, 1, true});
    draft->captured.guards.insert(draft->captured.guards.begin(), guards->begin(), guards->end());
    return draft;
  }

  ProgramCase finish(Draft draft) {
    const Feeds& found = draft.captured.feeds;
    Feeds feeds;
    feeds.input_count = found.input_count;
    feeds.arguments = found.arguments;
    feeds.draws = found.draws;
    for (const Feeds::Draws& draws : feeds.draws) {
      if (id_of(draws.generator) != id_of(default_generator()))
        fail<GraphCaptureError>(
            "{} draws from a generator of its own, but a program can only use the default one",
            name_);
    }
    for (const Feeds::VariableUse& use : found.variables) {
      if (use.input || use.assigned)
        feeds.variables.push_back({std::nullopt, weights_.of(use.in({})), use.input, use.assigned});
    }
    // Constants, such as a list of indices, go to the GPU that the rest is on.
    DeviceCheck devices;
    for (const tree::Leaf& leaf : method_.example.flat.leaves) devices.add(type_of_leaf(leaf));
    for (const Feeds::VariableUse& use : feeds.variables) devices.add(cell_of(use.in({})).type);
    const DeviceScope device(devices.device());
    std::vector<Variable> earlier = constants_;
    for (const auto& [input, value] : found.outside)
      feeds.variables.push_back({std::nullopt, weights_.of(value, earlier, constants_), input});
    draft.captured.graph.symbols = symbols_;
    return {with_sizes(draft.captured.guards, {}).value_or(Guards()), std::move(draft.result),
            region_for(method_.entry_point, std::move(draft.captured.graph), feeds),
            std::move(feeds)};
  }

  const MethodToExport& method_;
  std::string name_;
  Weights& weights_;
  std::vector<Variable> constants_;
  Types types_;
  Shape symbols_;
  /// Where each symbol came from, in the order of `symbols_` before `keep_free_symbols` drops any.
  std::vector<SymbolicAxis> axes_;
  /// Guards for the minimum and maximum sizes that the user marked on the arguments.
  Guards ranges_;
};

}  // namespace

ExportedProgram export_methods(const ExportOptions& options,
                               const std::vector<std::pair<std::string, tree::Leaf>>& named,
                               Location where) {
  const OpScope op("export_program", where);
  const PhaseScope phase(options.phase);
  const auto state = std::make_shared<ProgramState>();
  for (const MethodToExport& method : options.methods) {
    if (method.entry_point.empty()) fail("an entry point needs a name, but got an empty one");
    if (!method.overloads && !state->entries.try_emplace(method.entry_point).second)
      fail("there are two entry points \"{}\". Mark one with overload_method", method.entry_point);
  }
  Weights weights(named);
  for (const bool overloads : {false, true}) {
    for (const MethodToExport& method : options.methods) {
      if (method.overloads != overloads) continue;
      const auto entry = state->entries.find(method.entry_point);
      if (entry == state->entries.end())
        fail("overload_method needs the name of an entry point, but got \"{}\"",
             method.entry_point);
      entry->second.push_back(OverloadMaker(method, options.dynamic, weights).make());
    }
  }
  state->weights = std::move(weights.all);
  return Access::make<ExportedProgram>(state);
}

}  // namespace gradfuse::detail
