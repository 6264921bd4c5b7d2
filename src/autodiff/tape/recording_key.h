#pragma once

#include "autodiff/tape/recording.h"
#include "runtime/capture/script.h"

namespace gradfuse::detail {

/// Under capture: all that a derivative of `targets` in `sources` takes from a recording, so that a
/// later call can skip that derivative.
void add_recording(MemoKey& key, const Recording& recording, std::span<const Tensor> targets,
                   std::span<const tree::Leaf> sources);

}  // namespace gradfuse::detail
