#pragma once

#include <gradfuse/operand.h>

/// Operations that take a tensor of indices. Each index is checked: a bad one is an `IndexError`.
namespace gradfuse {

/// For each position of `index`, the element of `x` there, but at `index` along `dim`.
GRADFUSE_API Tensor gather(const Operand& x, int64_t dim, const Operand& index);

/// The slices of `x` along `dim` that a 1-d `index` names.
GRADFUSE_API Tensor index_select(const Operand& x, int64_t dim, const Operand& index);

/// `x` with each element of `source` added where `gather` would take it from.
GRADFUSE_API Tensor scatter_add(const Operand& x, int64_t dim, const Operand& index,
                                const Operand& source);

/// `x` with each slice of `source` along `dim` added to the slice that a 1-d `index` names.
GRADFUSE_API Tensor index_add(const Operand& x, int64_t dim, const Operand& index,
                              const Operand& source);

/// For each element of `index`, that row of the matrix `weight`.
GRADFUSE_API Tensor embedding(const Operand& index, const Operand& weight);

}  // namespace gradfuse
