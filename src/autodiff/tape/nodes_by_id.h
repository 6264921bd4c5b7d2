#pragma once

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/support/long_list.h"
#include "ir/graph.h"

namespace gradfuse::detail {

/// Maps tensor ids to a tape's nodes. The ids that a thread makes keep rising, so nearly all of
/// them are appended to a sorted list. On a long tape, that misses the processor's cache far less
/// than a hash table does.
class NodesById {
 public:
  std::optional<NodeId> find(uint64_t id) const {
    if (const size_t place = place_of(id); is_at(place, id)) return rising_[place].second;
    const auto found = late_.find(id);
    return found == late_.end() ? std::nullopt : std::optional(found->second);
  }

  void set(uint64_t id, NodeId node) {
    const size_t place = place_of(id);
    if (is_at(place, id)) {
      rising_[place].second = node;
    } else if (place == rising_.size() && !late_.contains(id)) {
      rising_.emplace_back(id, node);
    } else {
      late_[id] = node;
    }
  }

  /// Forgets each id whose node is false in `kept`.
  void keep_only(const std::vector<bool>& kept) {
    const auto is_dropped = [&](const auto& entry) { return !kept[entry.second]; };
    std::erase_if(rising_, is_dropped);
    std::erase_if(late_, is_dropped);
  }

 private:
  using Entry = std::pair<uint64_t, NodeId>;
  /// How many entries at either end of the list get a short search of their own.
  static constexpr size_t near = 8;

  size_t place_of(uint64_t id) const {
    if (rising_.empty() || rising_.back().first < id) return rising_.size();
    if (rising_.back().first == id) return rising_.size() - 1;
    // Most operands are among the latest results. Most others are the first, which were watched.
    const size_t count = rising_.size();
    size_t begin = 0;
    size_t end = count;
    if (count > near && rising_[count - near].first <= id) {
      begin = count - near;
    } else if (count > near && rising_[near].first >= id) {
      end = near;
    }
    const Entry* first = rising_.data();
    return static_cast<size_t>(
        std::ranges::lower_bound(first + begin, first + end, id, {}, &Entry::first) - first);
  }
  bool is_at(size_t place, uint64_t id) const {
    return place < rising_.size() && rising_[place].first == id;
  }

  LongList<Entry> rising_;
  /// The ids that arrived after a larger one, and so could not be appended to `rising_`. No id is
  /// in both.
  std::unordered_map<uint64_t, NodeId> late_;
};

}  // namespace gradfuse::detail
