#include <cstring>

#include "backends/cpu/run/runner.h"
#include "core/support/stopwatch.h"
#include "core/support/thread_pool.h"

namespace gradfuse::detail::cpu {
namespace {

template <class Real>
void add_to(void* total, const std::byte* terms, int64_t bytes) {
  const std::span all(static_cast<Real*>(total), static_cast<size_t>(bytes) / sizeof(Real));
  std::ranges::transform(all, std::span(reinterpret_cast<const Real*>(terms), all.size()),
                         all.begin(), std::plus());
}

/// The first strip writes the real totals and shared outputs. Each other strip writes copies of its
/// own, and its totals start from zeros and are added to the first strip's at the end.
class SplitScanRunner final : public Runner {
 public:
  using enum RowSplit::Role;

  SplitScanRunner(const SplitScan& scan, const RunnerSource& source)
      : scan_(scan),
        sizes_(source.sizes),
        first_output_(scan.loop.first_output),
        kernels_(source.bodies[0].summaries().size()) {
    for (const SplitScan::Part& part : std::span(scan.parts).subspan(first_output_)) {
      const int64_t room = room_for(sizes_[part.bytes]);
      own_offsets_.push_back(own_bytes_);
      if (part.role != Rows) own_bytes_ += room;
      if (part.role == Total) zero_bytes_ = std::max(zero_bytes_, room);
    }
    for (int64_t i = 0; i < std::min<int64_t>(source.threads, scan.strips); ++i)
      runners_.push_back(make_runner(scan.loop, source));
  }

  int64_t bytes() const override {
    return zero_bytes_ + scan_.strips * own_bytes_ + std::ssize(runners_) * runners_[0]->bytes();
  }

  void place(std::byte* memory) override {
    zeros_ = memory;
    memory += zero_bytes_ + scan_.strips * own_bytes_;
    for (const auto& runner : runners_)
      runner->place(std::exchange(memory, memory + runner->bytes()));
  }

  void run(void* const* pointers, Tally* tallies) override {
    const Timer timer;
    std::vector<std::vector<Tally>> counts(tallies ? runners_.size() : 0,
                                           std::vector<Tally>(tallies ? kernels_ : 0));
    if (zero_bytes_ > 0) std::memset(zeros_, 0, static_cast<size_t>(zero_bytes_));
    parallel_try(scan_.strips, static_cast<int>(runners_.size()), [&](int64_t strip, int thread) {
      SmallVector<void*, 32> own;
      for (size_t i = 0; i < scan_.parts.size(); ++i) own.push_back(address(pointers, i, strip));
      runners_[static_cast<size_t>(thread)]->run(
          own.data(), tallies ? counts[static_cast<size_t>(thread)].data() : nullptr);
    });
    if (tallies) share_out(timer.seconds(), counts, /*as_one=*/false, tallies);
    for (size_t i = first_output_; i < scan_.parts.size(); ++i) {
      const auto& [role, bytes, dtype] = scan_.parts[i];
      for (int64_t strip = 1; role == Total && strip < scan_.strips; ++strip)
        (dtype == float64 ? add_to<double> : add_to<float>)(pointers[i], own_memory(i, strip),
                                                            sizes_[bytes]);
    }
  }

 private:
  std::byte* own_memory(size_t position, int64_t strip) const {
    return zeros_ + zero_bytes_ + strip * own_bytes_ + own_offsets_[position - first_output_];
  }

  void* address(void* const* pointers, size_t position, int64_t strip) const {
    const SplitScan::Part& part = scan_.parts[position];
    if (part.role == Rows || strip == 0)
      return advanced(pointers[position], strip * sizes_[part.bytes]);
    if (position >= first_output_) return own_memory(position, strip);
    return part.role == Total ? zeros_ : pointers[position];
  }

  const SplitScan& scan_;
  const int64_t* sizes_;
  size_t first_output_, kernels_;
  std::vector<int64_t> own_offsets_;
  int64_t own_bytes_ = 0, zero_bytes_ = 0;
  std::byte* zeros_ = nullptr;
  std::vector<std::unique_ptr<Runner>> runners_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const SplitScan& scan, const RunnerSource& source) {
  return std::make_unique<SplitScanRunner>(scan, source);
}

}  // namespace gradfuse::detail::cpu
