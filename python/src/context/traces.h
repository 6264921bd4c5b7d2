#pragma once

#include "ops/binder.h"

/// How the parts of a trace cross between the languages.
namespace gradfuse::python {

/// `None` stands for an undefined tensor.
using MaybeTensors = std::vector<std::optional<Tensor>>;
using MaybeOperands = std::vector<std::optional<AnyOperand>>;
using AttributeDict = nb::typed<nb::dict, nb::str, nb::any>;

MaybeTensors with_nones(const std::vector<Tensor>& tensors);
/// A plain number becomes what it is in a trace.
std::vector<Tensor> without_nones(const MaybeOperands& operands);
OpAttributes to_attributes(const std::optional<AttributeDict>& attributes);

}  // namespace gradfuse::python
