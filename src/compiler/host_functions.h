#pragma once

#include <functional>

#include "core/tensor_state.h"

namespace gradfuse::detail {

/// A user's function reaches its opaque node as an input: a handle. So one graph serves calls whose
/// functions close over other values, and a derivative runs the function of its own call.

using TensorsFunction = std::function<Tensors(std::span<const Tensor>)>;

/// A 0-d `int64` tensor that names `function`, and keeps it alive.
Tensor make_function_handle(TensorsFunction function);

/// Runs the function whose handle is the last input, on the others.
Tensors run_by_handle(std::span<const Tensor> inputs);

}  // namespace gradfuse::detail
