#pragma once

#include <gradfuse/onnx.h>

#include "onnx/reading/source.h"

/// The messages of `onnx.proto`, as far as they bear on results. All text and each nested message
/// is a view of the file, so that reading one never recurses.
namespace gradfuse::detail::importer::proto {

using Bytes = std::string_view;
using List = std::vector<Bytes>;
/// The version of each domain. The default one is named "".
using Opsets = std::map<Bytes, int64_t>;

struct Model {
  Bytes producer, producer_version;
  std::optional<Bytes> graph;
  Opsets opsets;
  List functions;
};

struct Graph {
  List nodes, initializers, sparse_initializers, inputs, outputs;
};

struct Function {
  Bytes name, domain, overload;
  List inputs, outputs, nodes;
  /// The attributes that have a default.
  List defaults;
  Opsets opsets;
};

struct Node {
  Bytes name, op, domain, overload;
  List inputs, outputs, attributes;
};

struct Attribute {
  enum class Kind : uint8_t {
    Other,
    Real,
    Integer,
    Text,
    Tensor,
    Graph,
    Reals,
    Integers,
    Texts,
    SparseTensor = 11
  };

  Bytes name;
  /// In a function: the attribute of the call whose value this takes.
  Bytes reference;
  Kind kind = Kind::Other;
  double real = 0;
  int64_t integer = 0;
  /// The text, the tensor or the graph.
  Bytes bytes;
  std::vector<double> reals;
  std::vector<int64_t> integers;
  List texts;
};

struct Tensor {
  Bytes name;
  int64_t element = 0;
  std::vector<int64_t> sizes;
  /// The elements are in one of these four: bytes, another file, floats as their bytes, or
  /// integers.
  std::optional<Bytes> raw;
  bool is_external = false;
  std::map<Bytes, Bytes> external;
  std::string floats;
  std::vector<int64_t> integers;
};

struct SparseTensor {
  Bytes values, indices;
  std::vector<int64_t> sizes;
};

struct ValueInfo {
  Bytes name;
  /// Such as "a sequence", unless it is a tensor.
  std::string_view other_kind;
  int64_t element = 0;
  std::optional<std::vector<onnx::Port::Size>> shape;
};

/// Each throws a `protozero::exception` if the bytes are no such message.
Model read_model(ModelSource& source, Bytes bytes);
Graph read_graph(ModelSource& source, Bytes bytes);
Function read_function(ModelSource& source, Bytes bytes);
Node read_node(ModelSource& source, Bytes bytes);
Attribute read_attribute(ModelSource& source, Bytes bytes);
Tensor read_tensor(ModelSource& source, Bytes bytes);
SparseTensor read_sparse_tensor(ModelSource& source, Bytes bytes);
ValueInfo read_value_info(ModelSource& source, Bytes bytes);

}  // namespace gradfuse::detail::importer::proto
