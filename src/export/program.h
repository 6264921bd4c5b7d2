#pragma once

#include <gradfuse/export.h>

#include "runtime/capture/feeds.h"

namespace gradfuse::detail {

/// One capture of an entry point.
struct ProgramCase {
  std::vector<Guard> guards;
  Outline result;
  /// Its graph is as `capture_whole` gives it, and has all the symbols of its overload.
  RegionPointer region;
  /// Its variables are the program's weights, and it draws from the default generator.
  Feeds feeds;

  const Graph& graph() const { return region->graph(); }
  std::vector<TensorType> result_types() const;
};

/// One signature of an entry point.
struct Overload {
  Outline arguments;
  /// The first case is the general one. Its inputs give the types of the arguments, in which each
  /// symbol is the size of some axis. A capture takes a symbol not to be 1, so the other cases
  /// cover calls in which some of those sizes are 1.
  std::vector<ProgramCase> cases;

  const Shape& symbols() const { return cases[0].graph().symbols; }
  std::vector<TensorType> argument_types() const;
  /// The first argument and axis whose size is the symbol, if there is one.
  std::optional<std::pair<size_t, size_t>> source_of(const Dim& symbol) const;
};

struct ProgramState {
  std::map<std::string, std::vector<Overload>, std::less<>> entries;
  std::map<std::string, Variable> weights;
};

RegionPointer region_for(const std::string& entry_point, Graph graph, const Feeds& feeds);

/// Raises for a program that has been moved from.
const ProgramState& state_of(const ExportedProgram& program);

/// Each part that has no children, by its dotted path.
std::map<std::string, const Outline*> parts_by_path(const Outline& outline);
/// The dotted path of each tensor, in the order of the leaves.
std::vector<std::string> leaf_paths(const Outline& outline);
/// Such as "a tensor" or "2.5".
std::string describe(const Outline& part);

}  // namespace gradfuse::detail
