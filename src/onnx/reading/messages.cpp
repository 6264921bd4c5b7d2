#include "onnx/reading/messages.h"

#include <protozero/pbf_reader.hpp>

namespace gradfuse::detail::importer::proto {
namespace {

using protozero::pbf_wire_type;

/// The fields of one message, in turn. One that is not read is skipped.
class Fields {
 public:
  Fields(ModelSource& source, Bytes bytes) : source_(source), reader_(bytes.data(), bytes.size()) {}

  bool next() {
    if (is_unread_) reader_.skip();
    is_unread_ = true;
    source_.spend(2 * sizeof(Bytes));
    return reader_.next();
  }
  bool is(uint32_t number) const { return reader_.tag() == number; }

  Bytes bytes() {
    const protozero::data_view view = take(pbf_wire_type::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  /// Unlike other bytes, this is copied or compared, at a cost that grows with its length.
  Bytes text() {
    const Bytes found = bytes();
    source_.spend(found.size());
    return found;
  }
  Bytes domain() {
    const Bytes name = text();
    return name == "ai.onnx" ? "" : name;
  }
  int64_t integer() { return take(pbf_wire_type::varint).get_int64(); }
  float real() { return take(pbf_wire_type::fixed32).get_float(); }

  /// A repeated number may come alone, or packed with others.
  void append(std::vector<int64_t>& integers, bool are_elements = false) {
    if (!is_packed()) return integers.push_back(integer());
    for (const int64_t value : take(pbf_wire_type::length_delimited).get_packed_int64()) {
      if (!are_elements) source_.spend(2 * sizeof value);
      integers.push_back(value);
    }
  }
  template <class Real>
  void append_bytes(std::string& out) {
    if (is_packed()) {
      out += bytes();
      return;
    }
    const Real value = sizeof(Real) == 4 ? real() : take(pbf_wire_type::fixed64).get_double();
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

 private:
  bool is_packed() const { return reader_.wire_type() == pbf_wire_type::length_delimited; }
  protozero::pbf_reader& take(pbf_wire_type type) {
    if (reader_.wire_type() != type) throw protozero::unknown_pbf_wire_type_exception();
    is_unread_ = false;
    return reader_;
  }

  ModelSource& source_;
  protozero::pbf_reader reader_;
  bool is_unread_ = false;
};

void add_opset(ModelSource& source, Bytes bytes, Opsets& opsets) {
  Bytes domain;
  int64_t version = 0;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) domain = field.domain();
    if (field.is(2)) version = field.integer();
  }
  opsets[domain] = version;
}

void add_entry(ModelSource& source, Bytes bytes, std::map<Bytes, Bytes>& entries) {
  Bytes key, value;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) key = field.text();
    if (field.is(2)) value = field.text();
  }
  entries[key] = value;
}

onnx::Port::Size read_size(ModelSource& source, Bytes bytes) {
  onnx::Port::Size size = std::string();
  for (Fields field(source, bytes); field.next();) {
    if (field.is(2)) size = std::string(field.text());
    if (!field.is(1)) continue;
    // Some exporters write -1 for a free size.
    if (const int64_t fixed = field.integer(); fixed >= 0) size = fixed;
  }
  return size;
}

void read_tensor_type(ModelSource& source, Bytes bytes, ValueInfo& info) {
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) info.element = field.integer();
    if (!field.is(2)) continue;
    auto& shape = info.shape.emplace();
    for (Fields size(source, field.bytes()); size.next();) {
      if (size.is(1)) shape.push_back(read_size(source, size.bytes()));
    }
  }
}

}  // namespace

Model read_model(ModelSource& source, Bytes bytes) {
  Model model;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(2)) model.producer = field.text();
    if (field.is(3)) model.producer_version = field.text();
    if (field.is(7)) model.graph = field.bytes();
    if (field.is(8)) add_opset(source, field.bytes(), model.opsets);
    if (field.is(25)) model.functions.push_back(field.bytes());
  }
  return model;
}

Graph read_graph(ModelSource& source, Bytes bytes) {
  Graph graph;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) graph.nodes.push_back(field.bytes());
    if (field.is(5)) graph.initializers.push_back(field.bytes());
    if (field.is(11)) graph.inputs.push_back(field.bytes());
    if (field.is(12)) graph.outputs.push_back(field.bytes());
    if (field.is(15)) graph.sparse_initializers.push_back(field.bytes());
  }
  return graph;
}

Function read_function(ModelSource& source, Bytes bytes) {
  Function function;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) function.name = field.text();
    if (field.is(4)) function.inputs.push_back(field.text());
    if (field.is(5)) function.outputs.push_back(field.text());
    if (field.is(7)) function.nodes.push_back(field.bytes());
    if (field.is(9)) add_opset(source, field.bytes(), function.opsets);
    if (field.is(10)) function.domain = field.domain();
    if (field.is(11)) function.defaults.push_back(field.bytes());
    if (field.is(13)) function.overload = field.text();
  }
  return function;
}

Node read_node(ModelSource& source, Bytes bytes) {
  Node node;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) node.inputs.push_back(field.text());
    if (field.is(2)) node.outputs.push_back(field.text());
    if (field.is(3)) node.name = field.text();
    if (field.is(4)) node.op = field.text();
    if (field.is(5)) node.attributes.push_back(field.bytes());
    if (field.is(7)) node.domain = field.domain();
    if (field.is(8)) node.overload = field.text();
  }
  return node;
}

Attribute read_attribute(ModelSource& source, Bytes bytes) {
  Attribute attribute;
  std::string floats;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) attribute.name = field.text();
    if (field.is(2)) attribute.real = field.real();
    if (field.is(3)) attribute.integer = field.integer();
    if (field.is(4)) attribute.bytes = field.text();
    if (field.is(5) || field.is(6) || field.is(22)) attribute.bytes = field.bytes();
    if (field.is(7)) field.append_bytes<float>(floats);
    if (field.is(8)) field.append(attribute.integers);
    if (field.is(9)) attribute.texts.push_back(field.text());
    if (field.is(21)) attribute.reference = field.text();
    if (field.is(20)) attribute.kind = static_cast<Attribute::Kind>(field.integer());
  }
  source.spend(sizeof attribute + 2 * floats.size());
  for (size_t i = 0; i + sizeof(float) <= floats.size(); i += sizeof(float)) {
    float value = 0;
    std::memcpy(&value, &floats[i], sizeof value);
    attribute.reals.push_back(value);
  }
  return attribute;
}

Tensor read_tensor(ModelSource& source, Bytes bytes) {
  Tensor tensor;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) field.append(tensor.sizes);
    if (field.is(2)) tensor.element = field.integer();
    if (field.is(4)) field.append_bytes<float>(tensor.floats);
    if (field.is(5) || field.is(7) || field.is(11)) field.append(tensor.integers, true);
    if (field.is(8)) tensor.name = field.text();
    if (field.is(9)) tensor.raw = field.bytes();
    if (field.is(10)) field.append_bytes<double>(tensor.floats);
    if (field.is(13)) add_entry(source, field.bytes(), tensor.external);
    if (field.is(14)) tensor.is_external = field.integer() == 1;
  }
  return tensor;
}

SparseTensor read_sparse_tensor(ModelSource& source, Bytes bytes) {
  SparseTensor tensor;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) tensor.values = field.bytes();
    if (field.is(2)) tensor.indices = field.bytes();
    if (field.is(3)) field.append(tensor.sizes);
  }
  return tensor;
}

ValueInfo read_value_info(ModelSource& source, Bytes bytes) {
  ValueInfo info;
  for (Fields field(source, bytes); field.next();) {
    if (field.is(1)) info.name = field.text();
    if (!field.is(2)) continue;
    for (Fields type(source, field.bytes()); type.next();) {
      if (type.is(1)) read_tensor_type(source, type.bytes(), info);
      if (type.is(4)) info.other_kind = "a sequence";
      if (type.is(5)) info.other_kind = "a map";
      if (type.is(7)) info.other_kind = "an opaque value";
      if (type.is(8)) info.other_kind = "a sparse tensor";
      if (type.is(9)) info.other_kind = "an optional value";
    }
  }
  return info;
}

}  // namespace gradfuse::detail::importer::proto
