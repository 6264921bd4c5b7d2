#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gradfuse::detail::cpu {

/// How often a kernel has run, and how long it took. Reading the clock takes longer than a small
/// kernel does, so of many launches only some are timed.
struct Tally {
  int64_t launches = 0, timed_launches = 0;
  double timed_seconds = 0;

  bool wants_timing() const { return launches < 16 || launches % 31 == 0; }
  void add(int64_t count, double seconds) {
    launches += count;
    timed_launches += count;
    timed_seconds += seconds;
  }
  double seconds() const {
    return timed_launches == 0 ? 0 : timed_seconds * double(launches) / double(timed_launches);
  }
};

/// Threads overlap, so their times add up to more than the time that has passed. This divides
/// `passed` among the kernels in proportion to those times. With `as_one`, all the launches of a
/// kernel count as one.
inline void share_out(double passed, std::span<const std::vector<Tally>> threads, bool as_one,
                      Tally* tallies) {
  double total = 0;
  for (const std::vector<Tally>& own : threads) {
    for (const Tally& tally : own) total += tally.seconds();
  }
  for (size_t i = 0; i < threads[0].size(); ++i) {
    Tally all;
    for (const std::vector<Tally>& own : threads) all.add(own[i].launches, own[i].seconds());
    tallies[i].add(as_one ? 1 : all.launches, total > 0 ? passed * all.timed_seconds / total : 0);
  }
}

}  // namespace gradfuse::detail::cpu
