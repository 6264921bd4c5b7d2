#pragma once

#include <atomic>
#include <cstdint>

namespace gradfuse::detail {

/// Counts the memory of a graph or a plan in `MemoryInfo::plan_bytes`, for as long as it exists.
class PlanBytes {
 public:
  PlanBytes() = default;
  PlanBytes(const PlanBytes&) = delete;
  PlanBytes& operator=(const PlanBytes&) = delete;
  ~PlanBytes() { all_bytes -= bytes_; }

  void add(size_t bytes) {
    bytes_ += bytes;
    all_bytes += bytes;
  }
  template <class... Lists>
  void add_elements(const Lists&... lists) {
    (add(lists.size() * sizeof(*lists.begin())), ...);
  }

  size_t bytes() const { return bytes_; }
  static int64_t total() { return static_cast<int64_t>(all_bytes); }

 private:
  static inline constinit std::atomic<size_t> all_bytes = 0;
  size_t bytes_ = 0;
};

}  // namespace gradfuse::detail
