#pragma once

#include "backends/cpu/inspection.h"

namespace gradfuse::detail {

/// Runs `native`, and has `reference` compute each kernel again from the same operands.
const Backend& check_backend();

/// Runs `plan` and returns its outputs. It raises at the first kernel whose results differ from
/// what `reference` computes for the same nodes of `graph`.
Tensors run_checked(const cpu::Inspection& plan, const Graph& graph, std::span<const Tensor> inputs,
                    std::span<const int64_t> sizes);

}  // namespace gradfuse::detail
