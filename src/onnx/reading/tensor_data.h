#pragma once

#include "onnx/network.h"
#include "onnx/reading/source.h"

namespace gradfuse::detail::importer {

/// A `TensorProto`, in the library's own memory. A tensor of strings stays undefined.
Initializer load_tensor(ModelSource& source, std::string_view message);
/// The same for a `SparseTensorProto`, which becomes dense.
Initializer load_sparse_tensor(ModelSource& source, std::string_view message);

}  // namespace gradfuse::detail::importer
