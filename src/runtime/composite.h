#pragma once

#include <gradfuse/tensor.h>

#include <initializer_list>
#include <span>

#include "core/tensor_state.h"

namespace gradfuse::detail {

using Inputs = std::span<const Tensor>;
using Settings = std::span<const int64_t>;
using CompositeBody = Tensor (*)(Inputs, Settings);

/// An operation of several primitives, which runs fused even when it is called eagerly.
///
/// `body` is captured once for many sizes, so it must not compare sizes that are not the very same.
/// Check the arguments before calling this. An operation on windows gives the sizes of those, or of
/// its weights, as `window`, and gets code that is made for them.
Tensor composite(const char* name, CompositeBody body, std::initializer_list<Tensor> inputs,
                 Settings settings = {}, const Shape& window = {});

/// The same, with several results.
Tensors composite_of_several(const char* name, Tensors (*body)(Inputs, Settings),
                             std::initializer_list<Tensor> inputs, Settings settings);

}  // namespace gradfuse::detail
