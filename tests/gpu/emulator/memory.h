#pragma once

#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace emulator {

/// What a real GPU would report, or would silently get wrong.
struct Fault : std::runtime_error {
  /// `code` is the `CUresult` that later calls give.
  explicit Fault(const std::string& what, int code = 719) : std::runtime_error(what), code(code) {}
  int code;
};

/// Tells accesses that are ordered from those that race. Each thread gets a new number at its start
/// and after each barrier, and the numbers only rise.
struct Clock {
  static constexpr uint32_t host = 1, first_thread = 2;

  /// The first number of this launch, of this block, and since this block's last barrier.
  uint32_t launch = first_thread, block = first_thread, barrier = first_thread;

  bool is_unordered(uint32_t earlier) const {
    return earlier >= barrier || (earlier >= launch && earlier < block);
  }
};

/// An allocation, or a block's shared memory. It starts poisoned, and knows who has used each byte.
class Region {
 public:
  Region(uint64_t start, size_t bytes, int device);

  int device() const { return device_; }
  size_t size() const { return data_.size(); }
  bool holds(uint64_t address, size_t bytes) const {
    return address >= start_ && bytes <= size() && address - start_ <= size() - bytes;
  }

  /// A thread's access. One that is atomic or volatile cannot race.
  uint64_t read(uint64_t address, size_t bytes, const Clock& clock, uint32_t thread,
                bool is_atomic);
  void write(uint64_t address, size_t bytes, uint64_t value, const Clock& clock, uint32_t thread,
             bool is_atomic);

  void copy_in(uint64_t address, const void* from, size_t bytes);
  void copy_out(uint64_t address, void* to, size_t bytes) const;
  /// Bytes that were never written stay so.
  void copy_from(uint64_t address, const Region& other, uint64_t source, size_t bytes);
  /// Makes all the accesses so far count as the host's, so that the clock can start again.
  void forget_threads();

 private:
  struct Use {
    /// 0 if there is none. `reader` has its top bit set if there are several.
    uint32_t writer, reader;
  };

  uint64_t start_;
  int device_;
  std::vector<unsigned char> data_;
  std::unique_ptr<Use[], decltype(&std::free)> uses_;  // NOLINT(modernize-avoid-c-arrays)
};

/// The memory of all GPUs. Its addresses are none that the host can read, and are never used again.
class GlobalMemory {
 public:
  uint64_t allocate(size_t bytes, int device);
  /// Returns whether `address` was the start of an allocation.
  bool free(uint64_t address);
  size_t bytes_on(int device) const;
  /// Null unless one allocation has all those bytes.
  Region* find(uint64_t address, size_t bytes);
  void forget_threads();

 private:
  std::map<uint64_t, Region> regions_;
  Region* latest_ = nullptr;
  uint64_t next_ = uint64_t{0xe0} << 48;
};

}  // namespace emulator
