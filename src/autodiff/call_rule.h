#pragma once

#include <vector>

#include "autodiff/sweep.h"
#include "runtime/region.h"

/// The derivatives of a call. They split a region into a forward one, which also returns saved
/// values, and a backward or a tangent one. All are calls in turn, so derivatives of any order stay
/// compiled.
namespace gradfuse::detail {

/// For a call whose `active` inputs are followed. The region has further outputs to save, or is
/// null if none is needed. The mask tells which of the original outputs depend on those inputs.
std::shared_ptr<const Derived> forward_part(const Region& region, const Mask& active);

/// The region takes the inputs, the outputs, and a gradient for each output in `seeded`. It gives
/// the gradients of the inputs in the mask: those of the `active` ones that are reached.
std::shared_ptr<const Derived> backward_part(const Region& region, const Mask& active,
                                             const Mask& seeded);

/// The region takes the inputs, the outputs, and a tangent for each of the `active` inputs. It
/// gives the tangents of the outputs in the mask: those of the `wanted` ones that are reached.
std::shared_ptr<const Derived> tangent_part(const Region& region, const Mask& active,
                                            const Mask& wanted);

/// Whether one of the `seeded` outputs is computed from output number `output`.
bool feeds_another_output(const Region& region, size_t output, const Mask& seeded);

}  // namespace gradfuse::detail
