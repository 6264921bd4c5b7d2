#include "backends/cpu/run/runner.h"

namespace gradfuse::detail::cpu {
namespace {

bool is_true(const void* flag) { return *static_cast<const uint8_t*>(flag) != 0; }

class BranchRunner final : public Runner {
 public:
  explicit BranchRunner(const RunnerSource& source)
      : if_true_(source.bodies[0], source.sizes),
        if_false_(source.bodies[1], source.sizes),
        kernels_if_true_(source.bodies[0].summaries().size()) {}

  int64_t bytes() const override { return std::max(if_true_.bytes(), if_false_.bytes()); }

  void place(std::byte* memory) override {
    if_true_.place(memory);
    if_false_.place(memory);
  }

  void run(void* const* pointers, Tally* tallies) override {
    LoadedPlan::Frame& frame = is_true(pointers[0]) ? if_true_ : if_false_;
    frame.set_places(pointers);
    frame.run({.tallies = tallies && &frame == &if_false_ ? tallies + kernels_if_true_ : tallies});
  }

 private:
  LoadedPlan::Frame if_true_, if_false_;
  size_t kernels_if_true_;
};

/// Takes its memory only once it knows its size.
class SizedRunner final : public Runner {
 public:
  explicit SizedRunner(const RunnerSource& source)
      : body_(source.bodies[0]), symbols_(source.sizes, source.sizes + body_.symbol_count() - 1) {
    symbols_.push_back(0);
  }

  void run(void* const* pointers, Tally* tallies) override {
    symbols_.back() = std::max(*static_cast<const int64_t*>(pointers[0]), Control::least_own_size);
    LoadedPlan::Frame frame(body_, symbols_.data());
    frame.allocate();
    frame.set_places(pointers);
    frame.run({.tallies = tallies});
  }

 private:
  const LoadedPlan& body_;
  std::vector<int64_t> symbols_;
};

class LoopRunner final : public Runner {
 public:
  LoopRunner(const Loop& loop, const RunnerSource& source)
      : loop_(loop),
        sizes_(source.sizes),
        frame_(source.bodies[0], sizes_),
        carries_(loop.carries.size()) {
    int64_t fetched = 0;
    for (const MovingPlace& slice : loop.slices) {
      const int64_t bytes = bytes_to_fetch(slice);
      if (bytes > 0) fetched_slices_.emplace_back(&slice, bytes);
      fetched += bytes;
    }
    // A strip of a scan writes only a part of each slice, and other threads write the rest.
    const PlanOptions& options = source.bodies[0].options();
    if (!options.is_for_strip && Lookahead::pays(fetched, sizes_[loop.iterations],
                                                 frame_.step_count(), options.target->caches))
      lookahead_.emplace(fetched / frame_.step_count());
    distance_ = Lookahead::distance(fetched);
  }

  int64_t bytes() const override {
    int64_t total = frame_.bytes();
    for (const Loop::Carry& carry : loop_.carries)
      total = checked_add(total, room_for(sizes_[carry.bytes]));
    return total;
  }

  void place(std::byte* memory) override {
    void* arena = memory;
    for (const Loop::Carry& carry : loop_.carries)
      spare_.push_back(take_block(arena, sizes_[carry.bytes]));
    frame_.place(static_cast<std::byte*>(arena));
  }

  void run(void* const* pointers, Tally* tallies) override {
    const HostArguments arguments{pointers, sizes_};
    frame_.set_places(pointers);
    for (size_t i = 0; i < carries_.size(); ++i) carries_[i] = pointers[loop_.carries[i].input];
    const int64_t iterations = sizes_[loop_.iterations];
    for (int64_t i = 0; i < iterations && (!loop_.has_condition || is_true(carries_[0])); ++i) {
      arguments.place_iteration(loop_, i, spare_.data(), carries_.data(), frame_.places());
      if (lookahead_ && i + distance_ < iterations)
        look_ahead(*lookahead_, arguments, i + distance_);
      frame_.run(
          {.tallies = tallies, .again = i > 0, .lookahead = lookahead_ ? &*lookahead_ : nullptr});
    }
    // After no iteration, or an early end, the carries may be elsewhere.
    for (size_t i = 0; i < carries_.size(); ++i) {
      void* output = pointers[loop_.carries[i].output];
      if (carries_[i] == output) continue;
      std::copy_n(static_cast<const std::byte*>(carries_[i]), sizes_[loop_.carries[i].bytes],
                  static_cast<std::byte*>(output));
    }
  }

 private:
  int64_t bytes_to_fetch(const MovingPlace& slice) const {
    const int64_t bytes = std::abs(sizes_[slice.stride]);
    if (bytes < Lookahead::shortest_slice) return 0;
    return slice.place >= loop_.first_output || bytes <= Lookahead::longest_read ? bytes : 0;
  }

  void look_ahead(Lookahead& lookahead, const HostArguments& arguments, int64_t next) const {
    lookahead.clear();
    for (const auto& [slice, bytes] : fetched_slices_)
      lookahead.add(static_cast<const std::byte*>(arguments.at(*slice, next)), bytes);
  }

  const Loop& loop_;
  const int64_t* sizes_;
  LoadedPlan::Frame frame_;
  std::vector<void*> carries_, spare_;
  /// Set for a scan whose stacks do not fit in the cache.
  std::optional<Lookahead> lookahead_;
  int64_t distance_ = 1;
  /// The slices that it fetches, and their bytes.
  std::vector<std::pair<const MovingPlace*, int64_t>> fetched_slices_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Branch&, const RunnerSource& source) {
  return std::make_unique<BranchRunner>(source);
}

std::unique_ptr<Runner> make_runner(const SizedStep&, const RunnerSource& source) {
  return std::make_unique<SizedRunner>(source);
}

std::unique_ptr<Runner> make_runner(const Loop& loop, const RunnerSource& source) {
  return std::make_unique<LoopRunner>(loop, source);
}

}  // namespace gradfuse::detail::cpu
