#pragma once

#include <vector>

#include "backends/cpu/kernels/kernel_code.h"
#include "codegen/scalars/scalar_program.h"

/// The CPU's `ScalarCosts`. They are rough counts of instructions, from which no code is generated.
namespace gradfuse::detail::cpu {

/// For each of `nodes` nodes, its share of the kernels that it is in.
std::vector<double> estimate_nodes(const Program& program, const Schedule& schedule, size_t nodes,
                                   const Target& target);

double estimate_scalars(const ScalarProgram& scalars, const Target& target);

}  // namespace gradfuse::detail::cpu
