#include <gradfuse/training/module.h>

#include <unordered_map>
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

std::map<std::string, Tensor> values_by_path(
    const std::vector<std::pair<std::string, tree::Leaf>>& leaves) {
  std::vector<tree::Leaf> all;
  for (const auto& named : leaves) all.push_back(named.second);
  std::map<std::string, Tensor> found;
  for (size_t i = 0; const Tensor& value : values_at_once(all))
    found.emplace(leaves[i++].first, detach(value));
  return found;
}

namespace {

/// Variables that shared a cell share a new one.
std::vector<tree::Leaf> changed_leaves(std::span<const tree::Leaf> leaves,
                                       FunctionRef<Tensor(const Tensor&)> change) {
  const std::vector<Tensor> values = values_at_once(leaves);
  std::vector<tree::Leaf> result;
  std::unordered_map<uint64_t, size_t> first_places;
  for (const tree::Leaf& leaf : leaves) {
    const Variable* variable = leaf.variable();
    const size_t first = variable
                             ? first_places.try_emplace(variable->id(), result.size()).first->second
                             : result.size();
    if (first < result.size()) {
      result.push_back(result[first]);
      continue;
    }
    const Tensor value = change(values[result.size()]);
    result.push_back(variable ? tree::Leaf(Variable(value, {variable->trainable()})) : value);
  }
  return result;
}

}  // namespace

std::vector<tree::Leaf> cast_leaves(std::span<const tree::Leaf> leaves, DType dtype) {
  if (!is_floating_point(dtype))
    throw DTypeError("cast: needs a floating-point dtype, but got " +
                     std::string(to_string(dtype)));
  return changed_leaves(
      leaves, [&](const Tensor& x) { return is_floating_point(x.dtype()) ? x.to(dtype) : x; });
}

std::vector<tree::Leaf> move_leaves(std::span<const tree::Leaf> leaves, Device device) {
  return changed_leaves(leaves, [&](const Tensor& x) { return x.to(device); });
}

}  // namespace gradfuse::detail
