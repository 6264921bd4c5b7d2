#include "memory.h"

#include <algorithm>
#include <cstring>

namespace emulator {
namespace {

constexpr uint32_t several = uint32_t{1} << 31;

void require_aligned(uint64_t address, size_t bytes) {
  if (address % bytes != 0) throw Fault("a misaligned access", 716);
}

}  // namespace

Region::Region(uint64_t start, size_t bytes, int device)
    : start_(start),
      device_(device),
      data_(bytes, 0xff),
      uses_(static_cast<Use*>(std::calloc(bytes + 1, sizeof(Use))), std::free) {}

uint64_t Region::read(uint64_t address, size_t bytes, const Clock& clock, uint32_t thread,
                      bool is_atomic) {
  require_aligned(address, bytes);
  const size_t first = address - start_;
  for (size_t i = first; i < first + bytes; ++i) {
    auto& [writer, reader] = uses_[i];
    if (writer == 0) throw Fault("a read of memory that nothing has written");
    if (is_atomic) continue;
    if (writer != thread && clock.is_unordered(writer))
      throw Fault("a race: a read of what another thread writes, with no barrier between");
    if (reader != thread)
      reader = clock.is_unordered(reader & ~several) ? reader | several : thread;
  }
  uint64_t value = 0;
  std::memcpy(&value, &data_[first], bytes);
  return value;
}

void Region::write(uint64_t address, size_t bytes, uint64_t value, const Clock& clock,
                   uint32_t thread, bool is_atomic) {
  require_aligned(address, bytes);
  const size_t first = address - start_;
  for (size_t i = first; i < first + bytes && !is_atomic; ++i) {
    auto& [writer, reader] = uses_[i];
    if ((writer != thread && clock.is_unordered(writer)) ||
        (reader != thread && clock.is_unordered(reader & ~several)))
      throw Fault("a race: a write to what another thread uses, with no barrier between");
    writer = thread;
  }
  std::memcpy(&data_[first], &value, bytes);
}

void Region::copy_in(uint64_t address, const void* from, size_t bytes) {
  std::memcpy(&data_[address - start_], from, bytes);
  std::fill_n(&uses_[address - start_], bytes, Use{Clock::host, 0});
}

void Region::copy_out(uint64_t address, void* to, size_t bytes) const {
  std::memcpy(to, &data_[address - start_], bytes);
}

void Region::copy_from(uint64_t address, const Region& other, uint64_t source, size_t bytes) {
  std::memmove(&data_[address - start_], &other.data_[source - other.start_], bytes);
  std::memmove(&uses_[address - start_], &other.uses_[source - other.start_], bytes * sizeof(Use));
}

void Region::forget_threads() {
  for (size_t i = 0; i < size(); ++i) uses_[i] = {std::min(uses_[i].writer, Clock::host), 0};
}

uint64_t GlobalMemory::allocate(size_t bytes, int device) {
  // The gap is so wide that an overrun meets no other allocation.
  constexpr uint64_t gap = uint64_t{1} << 24;
  const uint64_t start = next_;
  next_ += (bytes / gap + 2) * gap;
  regions_.try_emplace(start, start, bytes, device);
  return start;
}

bool GlobalMemory::free(uint64_t address) {
  latest_ = nullptr;
  return regions_.erase(address) > 0;
}

size_t GlobalMemory::bytes_on(int device) const {
  size_t total = 0;
  for (const auto& [start, region] : regions_)
    total += region.device() == device ? region.size() : 0;
  return total;
}

Region* GlobalMemory::find(uint64_t address, size_t bytes) {
  if (latest_ && latest_->holds(address, bytes)) return latest_;
  const auto after = regions_.upper_bound(address);
  if (after == regions_.begin() || !std::prev(after)->second.holds(address, bytes)) return nullptr;
  return latest_ = &std::prev(after)->second;
}

void GlobalMemory::forget_threads() {
  for (auto& [start, region] : regions_) region.forget_threads();
}

}  // namespace emulator
