#include "runtime/dispatch/size_classes.h"

#include <algorithm>
#include <array>
#include <bit>

#include "platform/per_thread.h"

namespace gradfuse::detail {
namespace {

/// The limit on the estimated memory of all cached regions, which a program with ever new shapes
/// would otherwise grow without end.
constexpr size_t most_bytes = size_t{64} << 20;

/// Estimates the memory of a cached region. It is a multiple of the graph's own, to allow for the
/// plans and the derivatives that the region gains later.
size_t weight_of(const Region& region) { return 8 * region.bytes() + (size_t{8} << 10); }

/// A few recent regions, which a thread finds without a lock.
struct RecentRegions {
  std::array<std::pair<Key, RegionPointer>, 128> entries;
  /// The large region that was looked up last. Large ones stay out of `entries`, where they would
  /// keep much memory alive after the shared cache has dropped them.
  RegionPointer large;
};

int64_t size_class(int64_t size) { return static_cast<int64_t>(std::bit_floor(uint64_t(size))); }

}  // namespace

Shape SizeClasses::Symbols::operator()(const Shape& sizes) const {
  Shape general = sizes;
  for (Dim& size : general) {
    const auto found = std::ranges::find(values, hint(size));
    if (found != values.end()) size = all[static_cast<size_t>(found - values.begin())];
  }
  return general;
}

void SizeClasses::fix(const Shape& window) {
  for (const Dim& size : window) fixed_.push_back(hint(size));
  append_list(key_, fixed_);
}

void SizeClasses::add_size(int64_t size) {
  const int64_t* earlier = std::ranges::find(values_, size);
  if (const int64_t* kept = std::ranges::find(fixed_, size); kept != fixed_.end()) {
    key_.push_back(INT64_MIN + (kept - fixed_.begin()));
  } else if (earlier != values_.end()) {
    key_.push_back(values_.begin() - earlier - 1);
  } else {
    key_.push_back(size_class(size));
    if (size > 1) values_.push_back(size);
  }
}

const RegionPointer& SizeClasses::find_or_make(
    FunctionRef<RegionPointer(const Symbols&)> make) const {
  auto& [entries, large] = per_thread<RecentRegions>();
  auto& recent = entries[KeyHash()(key_) % entries.size()];
  if (recent.first == key_) [[likely]]
    return recent.second;

  static constinit Lazy<LruCache<Key, const Region, KeyHash>> shared;
  auto& regions = shared.get([] { return LruCache<Key, const Region, KeyHash>(most_bytes); });
  RegionPointer region = regions.find(key_);
  if (!region) {
    const AnonymousScope anonymous;
    // The hints come from the class and not from this call's sizes. Otherwise the backend's
    // strategy, and so the rounding of a result, would depend on which size happened to run first.
    Symbols symbols{values_};
    for (const int64_t size : values_) {
      const int64_t least = size_class(size);
      symbols.all.push_back(make_symbol(least + (fixed_.empty() ? least / 2 : least - 1)));
    }
    region = make(symbols);
    region = regions.insert(key_, region, weight_of(*region));
  }
  if (weight_of(*region) > most_bytes / entries.size()) return large = std::move(region);
  recent = {key_, std::move(region)};
  return recent.second;
}

}  // namespace gradfuse::detail
