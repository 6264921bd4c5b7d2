#pragma once

#include <gradfuse/random.h>

#include <utility>

namespace gradfuse::detail {

/// Takes `count` draws from a generator. Returns its seed and the number of the first draw, as 0-d
/// `int64` tensors. Under capture they are stand-ins, and each call of the graph takes the draws.
std::pair<Tensor, Tensor> reserve_draws(const Generator& generator, int64_t count);

uint64_t id_of(const Generator& generator);

}  // namespace gradfuse::detail
