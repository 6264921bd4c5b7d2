#pragma once

#include <atomic>
#include <memory>

namespace gradfuse::detail {

/// A value that is slow to make and then never changes. No lock is held while it is made, so if
/// threads race, each makes one and all use the first.
template <class T>
class Published {
 public:
  /// Null until it has been made.
  const T* peek() const { return value_.load(std::memory_order_acquire); }

  template <class Make>
  const T& get(const Make& make) {
    const T* value = peek();
    if (value) [[likely]]
      return *value;
    std::shared_ptr<const T> made = make();
    if (!value_.compare_exchange_strong(value, made.get())) return *value;
    owner_ = std::move(made);
    return *owner_;
  }

 private:
  std::atomic<const T*> value_ = nullptr;
  std::shared_ptr<const T> owner_;
};

}  // namespace gradfuse::detail
