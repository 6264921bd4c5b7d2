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
                             std::initializer_list<Tensor> inputs, Settings settings = {},
                             const Shape& window = {});

/// A composite that stays one node of a graph, as a `NamedComposite`. It is captured once for all
/// sizes, so its functions must compare none. Its address identifies it, so it has to be static.
struct CompositeDefinition {
  std::string_view name;
  /// `symbols` stand for the sizes that a call gives.
  Tensor (*body)(Inputs, Settings, const Shape& symbols);
  /// If set, it gives the gradient of each input from `gradient`, that of the result, and must be
  /// linear in it. Forward mode transposes this rule, and higher orders differentiate it. It cannot
  /// call its own operation.
  Tensors (*gradients)(Inputs, const Tensor& gradient) = nullptr;
};

/// An input of a named composite. For each axis of `value`, `sizes` has the position of that axis's
/// size in the `sizes` that `named_composite` is given.
struct CompositeInput {
  Tensor value;
  Axes sizes;
};

Tensor named_composite(const CompositeDefinition& definition,
                       std::span<const CompositeInput> inputs, const Shape& sizes,
                       Settings settings = {});

}  // namespace gradfuse::detail
