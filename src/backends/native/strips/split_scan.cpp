#include <algorithm>
#include <cstring>

#include "backends/native/strips/row_split.h"
#include "backends/native/thread_pool.h"

namespace gradfuse::detail::native {
namespace {

using Role = RowSplit::Role;

template <class Real>
void add_to(void* total, const std::byte* terms, int64_t bytes) {
  const std::span all(static_cast<Real*>(total), static_cast<size_t>(bytes) / sizeof(Real));
  std::ranges::transform(all, std::span(reinterpret_cast<const Real*>(terms), all.size()),
                         all.begin(), std::plus());
}

/// The first strip has the real totals and shared outputs. The others have copies of their own.
class SplitScanRun final : public FlowRun {
 public:
  SplitScanRun(const RowSplit& split, const Flow& strip, const int64_t* sizes, int threads)
      : split_(split), scan_(*split.scan->control()), inputs_(split.scan->graph().inputs().size()) {
    const size_t symbols = split.scan->graph().symbols.size();
    const int64_t length = sizes[symbols];
    bytes_ = {sizes + symbols + 1, split.roles.size()};
    sizes_.assign(sizes, bytes_.data() + bytes_.size());
    for (size_t i = inputs_; i < bytes_.size(); ++i) {
      const bool carries = i - inputs_ < scan_.carries;
      own_offsets_.push_back(own_bytes_);
      if (split.roles[i] != Role::Rows)
        own_bytes_ += spaced(carries ? bytes_[i] : bytes_[i] * length);
      if (split.roles[i] == Role::Total) zero_bytes_ = std::max(zero_bytes_, spaced(bytes_[i]));
      if (split.roles[i] == Role::Rows && carries) sizes_[symbols + 1 + i] /= split.strips;
    }
    for (int64_t i = 0; i < std::min<int64_t>(threads, split.strips); ++i)
      runs_.push_back(strip.prepare(sizes_.data()));
  }

  int64_t bytes() const override {
    return zero_bytes_ + split_.strips * own_bytes_ + std::ssize(runs_) * runs_[0]->bytes();
  }

  void place(std::byte* memory) override {
    zeros_ = memory;
    memory += zero_bytes_ + split_.strips * own_bytes_;
    for (const auto& run : runs_) run->place(std::exchange(memory, memory + run->bytes()));
  }

  void run(void* const* pointers, double*) override {
    if (zero_bytes_ > 0) std::memset(zeros_, 0, static_cast<size_t>(zero_bytes_));
    parallel_try(split_.strips, static_cast<int>(runs_.size()), [&](int64_t strip, int thread) {
      SmallVector<void*, 32> own;
      for (size_t i = 0; i < bytes_.size(); ++i) own.push_back(address(pointers, i, strip));
      runs_[static_cast<size_t>(thread)]->run(own.data(), nullptr);
    });
    const Graph& body = scan_.bodies[0];
    for (size_t i = inputs_; i < bytes_.size(); ++i) {
      const bool wide = body[body.outputs[i - inputs_]].type().dtype == float64;
      for (int64_t strip = 1; split_.roles[i] == Role::Total && strip < split_.strips; ++strip)
        (wide ? add_to<double> : add_to<float>)(pointers[i], own_memory(i, strip), bytes_[i]);
    }
  }

 private:
  std::byte* own_memory(size_t position, int64_t strip) const {
    return zeros_ + zero_bytes_ + strip * own_bytes_ + own_offsets_[position - inputs_];
  }

  void* address(void* const* pointers, size_t position, int64_t strip) const {
    const Role role = split_.roles[position];
    if (role == Role::Rows || strip == 0)
      return static_cast<std::byte*>(pointers[position]) +
             strip * (bytes_[position] / split_.strips);
    if (position >= inputs_) return own_memory(position, strip);
    return role == Role::Total ? zeros_ : pointers[position];
  }

  const RowSplit& split_;
  const Control& scan_;
  size_t inputs_;
  /// Of each input and output of the whole scan's body.
  std::span<const int64_t> bytes_;
  std::vector<int64_t> sizes_, own_offsets_;
  int64_t own_bytes_ = 0, zero_bytes_ = 0;
  std::byte* zeros_ = nullptr;
  std::vector<std::unique_ptr<FlowRun>> runs_;
};

class SplitScan final : public Flow {
 public:
  SplitScan(RowSplit split, const PlanOptions& options)
      : split_(std::move(split)),
        strip_(make_control_flow(split_.scan, options.within_strip())),
        options_(options) {}

  CodeStats stats() const override { return strip_->stats(); }
  std::unique_ptr<FlowRun> prepare(const int64_t* sizes) const override {
    return std::make_unique<SplitScanRun>(split_, *strip_, sizes, options_.usable_threads());
  }

 private:
  RowSplit split_;
  std::shared_ptr<const Flow> strip_;
  PlanOptions options_;
};

}  // namespace

std::shared_ptr<const Flow> make_split_scan(RowSplit split, const PlanOptions& options) {
  return std::make_shared<const SplitScan>(std::move(split), options);
}

}  // namespace gradfuse::detail::native
