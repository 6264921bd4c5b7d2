#pragma once

#include "autodiff/rules/rules.h"

/// The derivatives of the decompositions of a matrix.
namespace gradfuse::detail {

/// Gives the tangent of result number `which`, from `change`, the tangent of the matrices `a`.
using DecompositionRule = Tensor(const Tensor& a, std::span<const Tensor> results,
                                 const Tensor& change, size_t which);

DecompositionRule tangent_of_eigh, tangent_of_eigvalsh, tangent_of_eig, tangent_of_svd,
    tangent_of_svdvals, tangent_of_qr, tangent_of_lu, tangent_of_pinv;

Tensor tangent_by(DecompositionRule* rule, const RuleInput& in, size_t which);

/// Transposes the rule, for those results alone that have a gradient. So the gaps between
/// eigenvalues divide nothing unless the vectors are used.
Tensor gradient_by(DecompositionRule* rule, const RuleInput& in);

}  // namespace gradfuse::detail
