#pragma once

#include <gradfuse/tensor.h>

namespace gradfuse::detail {

/// `x` in its working dtype, less its largest element along `axis`, so that `exp` cannot overflow.
/// A softmax does not depend on the shift, so no gradient goes through it.
Tensor shifted_logits(const Tensor& x, int64_t axis);

}  // namespace gradfuse::detail
