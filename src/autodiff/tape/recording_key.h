#pragma once

#include "autodiff/tape/recording.h"
#include "runtime/capture/script.h"

namespace gradfuse::detail {

/// Adds to a memo's key everything in a recording that the derivative of `targets` with respect to
/// `sources` depends on. A later capture with the same key can then skip the derivative.
void add_recording(MemoKey& key, const Recording& recording, std::span<const Tensor> targets,
                   std::span<const tree::Leaf> sources);

}  // namespace gradfuse::detail
