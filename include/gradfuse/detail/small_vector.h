#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <utility>

namespace gradfuse::detail {

/// A vector that keeps its first `Capacity` elements inline, so that shapes and operand lists
/// cost no allocation.
template <class T, size_t Capacity>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  // Not defaulted: value-initialisation would then clear the inline bytes.
  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default)
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  template <std::forward_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    append(first, last);
  }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { destroy(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void push_back(T value) {
    reserve(size_ + 1);
    std::construct_at(data_ + size_++, std::move(value));
  }
  void pop_back() { std::destroy_at(data_ + --size_); }
  void clear() {
    std::destroy_n(data_, size_);
    size_ = 0;
  }
  template <std::forward_iterator Iterator>
  void append(Iterator first, Iterator last) {
    const auto count = static_cast<size_t>(std::distance(first, last));
    reserve(size_ + count);
    std::uninitialized_copy(first, last, end());
    size_ += count;
  }
  void resize(size_t size, const T& value = T()) {
    reserve(size);
    while (size_ > size) pop_back();
    while (size_ < size) std::construct_at(data_ + size_++, value);
  }
  void insert_at(size_t position, T value) {
    push_back(std::move(value));
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase_at(size_t position) {
    std::move(begin() + position + 1, end(), begin() + position);
    pop_back();
  }
  void reserve(size_t capacity) {
    if (capacity > capacity_) grow(std::max(capacity, 2 * capacity_));
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(inline_); }

  [[gnu::noinline]] void grow(size_t capacity) {
    T* grown = std::allocator<T>().allocate(capacity);
    const size_t size = size_;
    std::uninitialized_move_n(data_, size, grown);
    release();
    data_ = grown;
    size_ = size;
    capacity_ = capacity;
  }

  void destroy() {
    std::destroy_n(data_, size_);
    if (data_ != inline_data()) std::allocator<T>().deallocate(data_, capacity_);
  }

  void release() {
    destroy();
    size_ = 0;
    data_ = inline_data();
    capacity_ = Capacity;
  }

  void take(SmallVector& other) {
    if (other.data_ == other.inline_data()) {
      std::uninitialized_move_n(other.data_, other.size_, data_);
      size_ = other.size_;
      other.clear();
      return;
    }
    data_ = std::exchange(other.data_, other.inline_data());
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Capacity);
  }

  T* data_ = inline_data();
  size_t size_ = 0;
  size_t capacity_ = Capacity;
  alignas(T) std::byte inline_[Capacity * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace gradfuse::detail
