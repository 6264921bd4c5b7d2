#pragma once

#include <gradfuse/ops/random.h>
#include <gradfuse/trace.h>

#include <utility>

#include "core/thread_state.h"

namespace gradfuse::detail {

/// Takes `count` draws from a generator. Returns its seed and the number of the first draw, as 0-d
/// `int64` tensors. Under capture they are tracers, and each call of the graph takes the draws.
std::pair<Tensor, Tensor> reserve_draws(const Generator& generator, int64_t count);

uint64_t id_of(const Generator& generator);

/// While it exists, this thread draws the numbers that a trace's operation drew, and no generator
/// advances.
class RepeatedDraws {
 public:
  explicit RepeatedDraws(const OpAttributes& attributes);

  /// The seed, and the number of the first draw.
  std::pair<int64_t, int64_t> take(int64_t count);

 private:
  ScopedState<&ThreadState::repeated_draws> scope_{this};
  std::optional<std::pair<int64_t, int64_t>> next_;
};

}  // namespace gradfuse::detail
