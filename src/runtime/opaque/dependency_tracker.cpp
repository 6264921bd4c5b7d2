#include "runtime/opaque/dependency_tracker.h"

#include <algorithm>

namespace gradfuse::detail {

DependencyTracker::Ids DependencyTracker::origins(const Tensor& tensor) const {
  if (!is_inexact(tensor.dtype())) return {};
  const auto found = made_.find(id_of(tensor));
  return found == made_.end() ? Ids{id_of(tensor)} : *found->second;
}

void DependencyTracker::record(Prim prim, std::span<const Tensor> operands, const Attributes&,
                               std::span<const Tensor> results) {
  auto all = std::make_shared<const Ids>();
  for (const Tensor& operand : prim == Prim::Detach ? operands.first(0) : operands) {
    // A long chain from the same origins shares one set.
    const auto known = made_.find(id_of(operand));
    if (known != made_.end() && is_inexact(operand.dtype()) &&
        std::ranges::includes(*known->second, *all)) {
      all = known->second;
    } else if (Ids more = origins(operand); !std::ranges::includes(*all, more)) {
      more.insert(all->begin(), all->end());
      all = std::make_shared<const Ids>(std::move(more));
    }
  }
  for (const Tensor& result : results) made_[id_of(result)] = all;
}

void DependencyTracker::record_read(const Variable& variable, const Tensor& value) {
  made_[id_of(value)] = std::make_shared<const Ids>(Ids{variable.id()});
  variables_.try_emplace(variable.id(), variable);
}

void announce_hidden_use(uint64_t id, std::string_view by) {
  for (const Level* level = &current_level(); level; level = level->outer) {
    for (const auto& recorder : level->recorders) {
      if (recorder->attached) recorder->record_hidden_use(id, by);
    }
  }
}

}  // namespace gradfuse::detail
