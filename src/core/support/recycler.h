#pragma once

#include <cstddef>
#include <new>
#include <utility>

#include "platform/per_thread.h"

namespace gradfuse::detail {

/// One thread's spare blocks of one size.
template <size_t Bytes>
class FreeList {
 public:
  FreeList() = default;
  FreeList(const FreeList&) = delete;
  FreeList& operator=(const FreeList&) = delete;
  ~FreeList() {
    while (first_) ::operator delete(take());
  }

  void* take() {
    if (!first_) return ::operator new(Bytes);
    --count_;
    return std::exchange(first_, first_->next);
  }

  void put(void* block) {
    if (count_ == most) return ::operator delete(block);
    ++count_;
    first_ = new (block) Link{first_};
  }

 private:
  struct Link {
    Link* next;
  };

  // How many spare blocks a thread keeps. Under AddressSanitizer it keeps none, since reuse would
  // hide a use after free.
#if defined(__SANITIZE_ADDRESS__)
  static constexpr size_t most = 0;
#elif defined(__has_feature)
  static constexpr size_t most = __has_feature(address_sanitizer) ? 0 : (size_t{256} << 10) / Bytes;
#else
  static constexpr size_t most = (size_t{256} << 10) / Bytes;
#endif

  Link* first_ = nullptr;
  size_t count_ = 0;
};

/// An allocator for the small objects that each operation makes. A tape frees hundreds of them at
/// once, which is more than `malloc` keeps at hand.
template <class T>
struct Recycler {
  using value_type = T;

  Recycler() = default;
  template <class Other>
  Recycler(const Recycler<Other>&) {}

  T* allocate(size_t count) {
    return static_cast<T*>(count == 1 ? per_thread<FreeList<sizeof(T)>>().take()
                                      : ::operator new(count * sizeof(T)));
  }
  void deallocate(T* block, size_t count) {
    if (count == 1)
      per_thread<FreeList<sizeof(T)>>().put(block);
    else
      ::operator delete(block);
  }

  friend bool operator==(const Recycler&, const Recycler&) = default;
};

}  // namespace gradfuse::detail
