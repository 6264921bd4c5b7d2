#pragma once

#include <gradfuse/detail/function_ref.h>

#include <string_view>

#include "core/tensor_state.h"

namespace gradfuse::detail {

/// Runs the opaque function `name` and gives its results. If it reads the values of a tensor that
/// one of this thread's tapes follows, they may come back as a number or a tensor which that tape
/// takes for a constant. So a derivative raises if it needs a result that is such a constant, or
/// that was computed with one after the read. A function that only logs the values, or chooses a
/// branch by them, keeps its derivative unless it uses a constant afterwards.
Tensors run_noting_value_reads(std::string_view name, FunctionRef<Tensors()> function);

}  // namespace gradfuse::detail
