#pragma once

#include <gradfuse/operand.h>

/// Operations that take a tensor of indices. Each index is checked: a bad one is an `IndexError`.
namespace gradfuse {

/// For each position of `index`, the element of `x` there, but at `index` along `dim`.
GRADFUSE_API Tensor gather(const Operand& x, int64_t dim, const Operand& index);

/// The slices of `x` along `dim` that a 1-d `index` names.
GRADFUSE_API Tensor index_select(const Operand& x, int64_t dim, const Operand& index);

}  // namespace gradfuse
