#pragma once

#include "compiler/bound_call.h"

namespace gradfuse::detail {

/// Fills in the graph and the kernels. `sizes` are those that the signature matched.
void describe_run(const BoundCall& call, const Arguments& arguments, const Shape& sizes,
                  compiler::Explanation& explanation);

/// The graph in Graphviz's format, with a box around each kernel. Input names may be empty.
std::string to_graphviz(const Profile& profile, const std::string& title,
                        std::span<const std::string> input_names);

/// Such as "12.3 µs".
std::string spell_amount(double amount, std::string_view unit);

}  // namespace gradfuse::detail
