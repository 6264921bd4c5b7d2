#include "runtime/dispatch/tape_lease.h"

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "platform/mutex.h"
#include "runtime/dispatch/recorder.h"

namespace gradfuse::detail {
namespace {

constexpr size_t lease_bits = 64;

/// Which tapes hold which bits, for the whole process. The atomic members are read without the
/// lock, so that an operation need not take it.
struct Leases {
  std::mutex mutex;
  /// It advances when a lease begins or ends.
  std::atomic<uint64_t> clock = 0;
  std::atomic<uint64_t> taken = 0;
  /// For each bit that is taken, the time since which it has been.
  std::array<std::atomic<uint64_t>, lease_bits> since = {};
  /// With more tapes than bits, some share a bit.
  std::array<std::vector<const TapeLease*>, lease_bits> holders;
};

Leases& leases() {
  static constinit Lazy<Leases> all;
  return all.get();
}

size_t lowest_bit(uint64_t bits) { return static_cast<size_t>(std::countr_zero(bits)); }

/// The bits of this thread's tapes, at any level.
uint64_t own_bits() {
  uint64_t bits = 0;
  for (const Level* level = &current_level(); level; level = level->outer) {
    for (const auto& recorder : level->recorders) bits |= recorder->lease.bit();
  }
  return bits;
}

uint64_t bits_of_other_threads() {
  const uint64_t taken = leases().taken.load(std::memory_order_acquire);
  return taken == 0 ? 0 : taken & ~own_bits();
}

struct MarkedBits {
  uint64_t followed = 0;
  uint64_t unseen = 0;
};

/// The tensor's marks among `wanted`, without those that an earlier holder of a bit has left.
MarkedBits current_marks(const Tensor& tensor, uint64_t wanted) {
  const TapeMarks& marks = state_of(tensor).tapes;
  const uint64_t time = marks.time.load(std::memory_order_acquire);
  const uint64_t followed = marks.followed.load(std::memory_order_relaxed);
  const uint64_t unseen = marks.unseen.load(std::memory_order_relaxed);
  for (uint64_t left = wanted & (followed | unseen); left != 0; left &= left - 1) {
    const size_t index = lowest_bit(left);
    if (leases().since[index].load(std::memory_order_relaxed) > time)
      wanted &= ~(uint64_t{1} << index);
  }
  return {followed & wanted, unseen & wanted};
}

void add_marks(const Tensor& tensor, MarkedBits more) {
  TapeMarks& marks = Access::state(tensor)->tapes;
  const uint64_t now = leases().clock.load();
  const MarkedBits old = marks.any() ? current_marks(tensor, leases().taken) : MarkedBits();
  marks.store(old.followed | more.followed, old.unseen | more.unseen, now);
}

}  // namespace

void TapeLease::begin() {
  Leases& all = leases();
  const Lock lock(all.mutex);
  began_ = ++all.clock;
  const bool shares = all.taken == UINT64_MAX;
  const size_t index = shares ? began_ % lease_bits : lowest_bit(~all.taken);
  all.holders[index].push_back(this);
  if (!shares) all.since[index] = began_;
  bit_ = uint64_t{1} << index;
  all.taken |= bit_;
}

void TapeLease::end() {
  if (bit() == 0) return;
  Leases& all = leases();
  const Lock lock(all.mutex);
  std::vector<const TapeLease*>& holders = all.holders[lowest_bit(bit_)];
  if (std::erase(holders, this) == 0) return;
  ended_ = ++all.clock;
  if (holders.empty()) all.taken &= ~bit_;
}

void TapeLease::set_watched(uint64_t variable, bool watched) {
  const Lock lock(leases().mutex);
  explicit_watches_[variable] = watched;
}

bool TapeLease::watches(uint64_t variable, bool trainable) const {
  const auto said = explicit_watches_.find(variable);
  return said == explicit_watches_.end() ? watches_trainable_ && trainable : said->second;
}

void TapeLease::mark(const Tensor& tensor) const {
  if (const uint64_t own = bit()) add_marks(tensor, {.followed = own});
}

void TapeLease::mark_shared(const Tensor& tensor) const {
  const Lock lock(leases().mutex);
  mark(tensor);
}

uint64_t tapes_watching_elsewhere(const Variable& variable) {
  uint64_t left = bits_of_other_threads();
  if (left == 0 || !is_inexact(variable.dtype())) return 0;
  const auto watches = [&](const TapeLease* lease) {
    return lease->watches(variable.id(), variable.trainable());
  };
  uint64_t watching = 0;
  const Lock lock(leases().mutex);
  for (; left != 0; left &= left - 1) {
    const size_t index = lowest_bit(left);
    if (std::ranges::any_of(leases().holders[index], watches)) watching |= uint64_t{1} << index;
  }
  return watching;
}

void mark_unseen(const Tensor& tensor, uint64_t tapes) { add_marks(tensor, {.unseen = tapes}); }

bool is_followed_elsewhere(const Tensor& tensor) {
  return current_marks(tensor, bits_of_other_threads()).followed != 0;
}

void pass_on_marks(Prim prim, std::span<const Tensor> operands, std::span<const Tensor> results) {
  const auto is_marked = [](const Tensor& operand) { return state_of(operand).tapes.any(); };
  if (prim == Prim::Detach || std::ranges::none_of(operands, is_marked)) return;
  const uint64_t others = bits_of_other_threads();
  if (others == 0) return;
  MarkedBits all;
  for (const Tensor& operand : operands) {
    const MarkedBits marks = current_marks(operand, others);
    all.followed |= marks.followed;
    all.unseen |= marks.followed | marks.unseen;
  }
  for (const Tensor& result : results) {
    if (all.unseen != 0 && is_inexact(result.dtype())) add_marks(result, all);
  }
}

}  // namespace gradfuse::detail
