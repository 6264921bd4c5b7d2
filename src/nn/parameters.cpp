#include <gradfuse/nn.h>

#include <unordered_set>

namespace gradfuse::detail {

NamedVariables trainable_variables(const std::vector<std::pair<std::string, tree::Leaf>>& leaves) {
  NamedVariables found;
  std::unordered_set<uint64_t> seen;
  for (const auto& [path, leaf] : leaves) {
    const Variable* variable = leaf.variable();
    if (variable && variable->trainable() && seen.insert(variable->id()).second) {
      found.emplace_back(path, *variable);
    }
  }
  return found;
}

}  // namespace gradfuse::detail
