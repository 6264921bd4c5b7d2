#pragma once

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "context/references.h"

namespace gradfuse::python {

/// A name, a callable, or `None` for an empty one.
compiler::Backend to_backend(nb::handle backend, const References* owner = nullptr);

/// What a user's function called `name` has returned. Raises unless it is a list or a tuple of
/// tensors.
std::vector<Tensor> to_tensors(nb::handle results, const std::string& name);

/// A Python function of a list of tensors.
nb::object from_runner(compiler::Runner runner);

}  // namespace gradfuse::python
