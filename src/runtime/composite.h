#pragma once

#include <gradfuse/tensor.h>

#include <initializer_list>
#include <span>

namespace gradfuse::detail {

using CompositeBody = Tensor (*)(std::span<const Tensor> inputs, std::span<const int64_t> settings);

/// An operation of several primitives, which runs fused even when it is called eagerly.
///
/// `body` is captured once for many sizes, so it must not compare sizes that are not the very same.
/// Check the arguments before calling this.
Tensor composite(const char* name, CompositeBody body, std::initializer_list<Tensor> inputs,
                 std::span<const int64_t> settings = {});

}  // namespace gradfuse::detail
