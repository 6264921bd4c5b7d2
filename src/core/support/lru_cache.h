#pragma once

#include <list>
#include <memory>
#include <unordered_map>
#include <vector>

#include "platform/mutex.h"

namespace gradfuse::detail {

/// A thread-safe map that drops the entries used least recently once their total weight passes a
/// limit. Values are shared, so a dropped one lives for as long as it is in use.
template <class KeyType, class Value, class Hash = std::hash<KeyType>>
class LruCache {
 public:
  explicit LruCache(size_t limit) : limit_(limit) {}

  std::shared_ptr<Value> find(const KeyType& key) {
    const Lock lock(mutex_);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return nullptr;
    order_.splice(order_.begin(), order_, found->second.position);
    return found->second.value;
  }

  /// Returns the entry that is kept, which is an earlier one if another thread was quicker.
  std::shared_ptr<Value> insert(const KeyType& key, const std::shared_ptr<Value>& value,
                                size_t weight = 1) {
    std::vector<std::shared_ptr<Value>>
        dropped;  // A destructor may be a user's, so it runs unlocked.
    const Lock lock(mutex_);
    std::list<const KeyType*> position(1);  // Allocated first, so that a failure changes nothing.
    const auto [entry, added] = entries_.try_emplace(key, Entry{value, weight, position.begin()});
    if (!added) return entry->second.value;
    position.front() = &entry->first;
    order_.splice(order_.begin(), position);
    weight_ += weight;
    while (weight_ > limit_ && order_.size() > 1) {
      const auto oldest = entries_.find(*order_.back());
      dropped.push_back(oldest->second.value);
      weight_ -= oldest->second.weight;
      entries_.erase(oldest);
      order_.pop_back();
    }
    return entry->second.value;
  }

  /// `make` runs outside the lock, and may run on several threads at once.
  template <class Make>
  std::shared_ptr<Value> find_or_make(const KeyType& key, const Make& make) {
    if (auto value = find(key)) return value;
    return insert(key, make());
  }

  void clear() {
    decltype(entries_) dropped;
    const Lock lock(mutex_);
    dropped.swap(entries_);
    order_.clear();
    weight_ = 0;
  }

  template <class Visit>
  void for_each(const Visit& visit) {
    const Lock lock(mutex_);
    for (const auto& entry : entries_) visit(*entry.second.value);
  }

 private:
  struct Entry {
    std::shared_ptr<Value> value;
    size_t weight;
    typename std::list<const KeyType*>::iterator position;
  };

  std::mutex mutex_;
  std::unordered_map<KeyType, Entry, Hash> entries_;
  std::list<const KeyType*> order_;
  size_t weight_ = 0;
  size_t limit_;
};

}  // namespace gradfuse::detail
