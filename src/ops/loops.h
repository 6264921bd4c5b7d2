#pragma once

#include "runtime/capture/functions.h"

/// Loops inside composites. A body may use only what it is given, and must compare no sizes.
namespace gradfuse::detail {

/// Runs `body(fixed, carries, slices)` `length` times, and gives the last carries. Each of `sliced`
/// has a first axis of that length.
Tensors repeat_steps(
    const Dim& length, const Tensors& fixed, const Tensors& carries, const Tensors& sliced,
    FunctionRef<Tensors(std::span<const Tensor>, std::span<const Tensor>, std::span<const Tensor>)>
        body);

/// No axis that fits in memory can be halved more often.
inline constexpr int64_t most_halvings = 40;

/// Runs `body(fixed, carries, turn)` while any element of the first carry is true, which must end
/// within `bound` turns. `turn` counts from 0.
Tensors repeat_while_any(
    int64_t bound, const Tensors& fixed, const Tensors& carries,
    FunctionRef<Tensors(std::span<const Tensor>, std::span<const Tensor>, const Tensor&)> body);

}  // namespace gradfuse::detail
