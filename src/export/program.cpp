#include "export/program.h"

#include "backends/cpu/backend.h"
#include "core/diagnostics.h"
#include "core/tree.h"

namespace gradfuse {
namespace detail {
namespace {

/// Finds whether an overload takes some arguments.
class Match {
 public:
  Match(const Overload& overload, const Outlined& given) : overload_(overload) {
    if (take_leaves(given) && take_sizes()) choose_case();
  }

  /// Null if it does not, and then there is a `problem`.
  const ProgramCase* chosen = nullptr;
  std::string problem;
  bool is_about_dtype = false;
  std::vector<tree::Leaf> leaves;
  Shape sizes;

 private:
  bool refuse(const std::string& path, const auto& wanted, const auto& got) {
    problem = fmt::format("argument {} must be {}, but got {}", path, wanted, got);
    return false;
  }

  bool take_leaves(const Outlined& given) {
    const auto wanted = parts_by_path(overload_.arguments);
    const auto got = parts_by_path(given.outline);
    std::map<int64_t, Tensor> sorted;
    for (const auto& [path, part] : wanted) {
      const auto found = got.find(path);
      // The empty path is that of no arguments at all.
      if (found == got.end() && path.empty()) continue;
      if (found == got.end()) return refuse(path, describe(*part), "nothing");
      const Outline& other = *found->second;
      if (describe(*part) != describe(other)) return refuse(path, describe(*part), describe(other));
      if (part->kind != Outline::Kind::Leaf) continue;
      const tree::Leaf& leaf =
          given.flat.leaves[static_cast<size_t>(std::get<int64_t>(other.value))];
      require_defined({&leaf, 1}, [&own = path](size_t) { return "argument " + own; });
      sorted[std::get<int64_t>(part->value)] = leaf.value();
    }
    for (const auto& [path, part] : got) {
      if (!wanted.contains(path)) return refuse(path, "absent", describe(*part));
    }
    for (auto& [position, tensor] : sorted) leaves.emplace_back(std::move(tensor));
    return true;
  }

  bool refuse_type(size_t leaf, const TensorType& wanted) {
    const TensorType& got = type_of_leaf(leaves[leaf]);
    is_about_dtype = got.dtype != wanted.dtype;
    return refuse(leaf_paths(overload_.arguments)[leaf], wanted, in_message(got));
  }

  bool take_sizes() {
    const std::vector<TensorType> types = overload_.argument_types();
    for (size_t i = 0; i < types.size(); ++i) {
      const TensorType& got = type_of_leaf(leaves[i]);
      if (got.dtype != types[i].dtype || got.rank() != types[i].rank())
        return refuse_type(i, types[i]);
    }
    for (const Dim& symbol : overload_.symbols()) {
      const auto [leaf, axis] = overload_.source_of(symbol).value_or(std::pair(0, 0));
      sizes.push_back(type_of_leaf(leaves[leaf]).shape[axis]);
    }
    const Substitution values(overload_.symbols(), sizes);
    for (size_t i = 0; i < types.size(); ++i) {
      const TensorType wanted{types[i].dtype, values(types[i].shape)};
      if (type_of_leaf(leaves[i]).shape != wanted.shape) return refuse_type(i, in_message(wanted));
    }
    return true;
  }

  void choose_case() {
    const Substitution values(overload_.symbols(), sizes);
    for (const ProgramCase& each : overload_.cases) {
      const auto failed = std::ranges::find_if(
          each.guards, [&](const Guard& guard) { return !guard.holds(values); });
      if (failed == each.guards.end()) {
        chosen = &each;
        return;
      }
      if (problem.empty()) {
        problem = fmt::format("its arguments are {}, with {}, but got {} = {}",
                              comma_list(overload_.argument_types()), *failed, overload_.symbols(),
                              concrete(sizes));
      }
    }
  }

  const Overload& overload_;
};

}  // namespace

std::vector<TensorType> ProgramCase::result_types() const {
  std::vector<TensorType> types = output_types(graph());
  types.resize(types.size() - static_cast<size_t>(std::ranges::count_if(
                                  feeds.variables, &Feeds::VariableUse::assigned)));
  return types;
}

std::vector<TensorType> Overload::argument_types() const {
  std::vector<TensorType> types;
  const Graph& graph = cases[0].graph();
  for (const Feeds::Argument& argument : cases[0].feeds.arguments)
    types.push_back(graph[graph.inputs()[argument.input]].type());
  return types;
}

std::optional<std::pair<size_t, size_t>> Overload::source_of(const Dim& symbol) const {
  const std::vector<TensorType> types = argument_types();
  for (size_t i = 0; i < types.size(); ++i) {
    for (size_t axis = 0; axis < types[i].rank(); ++axis) {
      if (same(types[i].shape[axis], symbol)) return std::pair(i, axis);
    }
  }
  return std::nullopt;
}

RegionPointer region_for(const std::string& entry_point, Graph graph, const Feeds& feeds) {
  graph.steady = feeds.steady_inputs();
  return std::make_shared<const Region>(entry_point, std::move(graph), native_backend({}));
}

const ProgramState& state_of(const ExportedProgram& program) {
  if (!Access::state(program)) fail("needs a program, but got a moved-from one");
  return *Access::state(program);
}

Outlined call_program(const ExportedProgram& program, std::string_view entry_point,
                      const Outlined& arguments) {
  const OpScope op("ExportedProgram", Location());
  const auto& entries = state_of(program).entries;
  const auto entry = entries.find(entry_point);
  if (entry == entries.end())
    fail("the entry points are {}, but got \"{}\"", comma_list(program.entry_points()),
         entry_point);
  std::string problems;
  bool about_dtypes = true;
  for (const Overload& overload : entry->second) {
    const Match match(overload, arguments);
    if (const ProgramCase* chosen = match.chosen) {
      const Tensors results = chosen->feeds.call(match.leaves, chosen->region, match.sizes);
      return {chosen->result, {{results.begin(), results.end()}, {}}};
    }
    problems += (problems.empty() ? "" : "; or else ") + match.problem;
    about_dtypes = about_dtypes && match.is_about_dtype;
  }
  if (about_dtypes) fail<DTypeError>("for {}, {}", entry_point, problems);
  fail<ShapeError>("for {}, {}", entry_point, problems);
}

}  // namespace detail

std::vector<std::string> ExportedProgram::entry_points() const {
  std::vector<std::string> names;
  for (const auto& [name, overloads] : detail::state_of(*this).entries) names.push_back(name);
  return names;
}

const std::map<std::string, Variable>& ExportedProgram::weights() const {
  return detail::state_of(*this).weights;
}

}  // namespace gradfuse
