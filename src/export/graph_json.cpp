#include "export/graph_json.h"

#include <charconv>

#include "backends/cpu/attention.h"
#include "core/diagnostics.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

/// The most factors that a symbolic size in a file may have. No real size has nearly so many, but
/// without a limit a small file could multiply sums until memory ran out.
constexpr size_t most_factors = 1024;

// In the order of their enums. A file cannot have the kinds with no name.
constexpr std::array control_kinds = {"scan",       "while",      "cond",       "",        "",
                                      "checkpoint", "custom_jvp", "custom_vjp", "implicit"};
constexpr std::array outline_kinds = {"tensor", "none", "value", "tuple", "list", "dict", "struct"};

template <class Enum>
Enum named(const Json& json, size_t count, std::string_view what, const auto& name_of) {
  const auto& name = json.get_ref<const std::string&>();
  for (size_t i = 0; i < count && !name.empty(); ++i) {
    if (name_of(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  fail("there is no {} \"{:.80}\"", what, name);
}

template <class Enum, size_t Count>
Enum named(const Json& json, std::string_view what, const std::array<const char*, Count>& names) {
  return named<Enum>(json, Count, what,
                     [&](Enum value) { return names[static_cast<size_t>(value)]; });
}

int64_t integer_in(const Json& json) {
  if (!json.is_number_integer() || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX))
    fail("needs an integer of 64 bits, but got {}", json.type_name());
  return json.get<int64_t>();
}

/// JSON has no infinity and no NaN, so a float is an object with its shortest spelling.
template <class Variant>
Json value_to_json(const Variant& value) {
  return std::visit(
      []<class T>(const T& own) {
        if constexpr (std::same_as<T, double>) {
          return Json{{"float", fmt::format("{}", own)}};
        } else {
          return Json(own);
        }
      },
      value);
}

template <class Variant>
Variant value_from_json(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if constexpr (std::same_as<Variant, Outline::Value>) {
    if (json.is_string()) return json.get<std::string>();
  }
  if constexpr (std::same_as<Variant, Number>) {
    if (json.is_number_unsigned()) return to_number(json.get<uint64_t>());
  }
  if (!json.is_object()) return integer_in(json);
  const std::string_view text = json.at("float").get_ref<const std::string&>();
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) fail("\"{:.80}\" is no float", text);
  return value;
}

std::span<const Json> list_or_none(const Json& object, const char* key) {
  return object.contains(key) ? list_in(object[key]) : std::span<const Json>();
}

size_t count_factors(const Dim& size) {
  if (!size.is_symbolic()) return 1;
  size_t count = 0;
  for (const Term& term : Access::state(size).expression->terms) count += 1 + term.factors.size();
  return count;
}

Outline read_outline(const Json& json, int64_t& leaves) {
  using enum Outline::Kind;
  Outline outline{named<Outline::Kind>(json.at("kind"), "kind of tree", outline_kinds)};
  if (outline.kind == Leaf) outline.value = leaves++;
  if (outline.kind == Value) outline.value = value_from_json<Outline::Value>(json.at("value"));
  if (outline.kind < Tuple) return outline;
  for (const Json& child : list_in(json.at("children")))
    outline.children.push_back(read_outline(child, leaves));
  if (outline.kind < Dict) return outline;
  for (const Json& key : list_in(json.at("keys")))
    outline.keys.push_back(value_from_json<Outline::Value>(key));
  if (outline.keys.size() != outline.children.size()) fail("a tree needs one key for each child");
  return outline;
}

/// The sizes in a file follow from the arguments alone. So a control that learns one as it runs is
/// written with the largest that it can have, as a checkpoint, which has the same derivative.
Control with_fixed_size(Control control) {
  if (control.kind != Control::Kind::Sized) return control;
  return {Control::Kind::Checkpoint,
          {with_sizes(control.bodies[0], {control.own_size, largest_own_size(control.length)})}};
}

/// The file format has no named composites, so one is written as a checkpoint, whose gradient
/// likewise keeps nothing from the forward pass. Its body is the CPU's decomposition, since a
/// reader would no longer recognise the composite to decompose it.
Control control_to_write(const attr::Call& call) {
  if (!call.callee->composite()) return with_fixed_size(control_of(call));
  const Graph& plain = call.callee->graph();
  const std::optional<Graph> blocked = cpu::decompose_for_cpu(call);
  return {Control::Kind::Checkpoint,
          {blocked ? flatten_calls(*blocked, Keep::LoopsAndBranches)
                   : with_sizes(plain, {plain.symbols, call.sizes})}};
}

/// The operands of a `solve` or a `log_det` of an older file, followed by the factors of the first.
NodeIds with_factors(Graph& graph, NodeIds operands) {
  const std::vector<NodeId> factors = graph.add_results(graph.add(
      Prim::Lu, NodeIds(operands.begin(), operands.begin() + (operands.empty() ? 0 : 1))));
  operands.append(factors.begin(), factors.end());
  return operands;
}

/// Reads the `log_det` operation that older files have. It is `slogdet` with the two results joined
/// along a last axis.
NodeId add_log_det(Graph& graph, const NodeIds& operands) {
  NodeIds parts;
  for (const NodeId result :
       graph.add_results(graph.add(Prim::LogDet, with_factors(graph, operands)))) {
    attr::NewShape column{graph[result].type().shape};
    column.shape.push_back(1);
    parts.push_back(graph.add(Prim::Reshape, {result}, column));
  }
  return graph.add(Prim::Concat, parts, attr::Concat{graph[parts[0]].type().rank() - 1, {1, 1}});
}

}  // namespace

const Json::array_t& list_in(const Json& json) { return json.get_ref<const Json::array_t&>(); }

size_t position_in(const Json& json, size_t end) {
  const int64_t position = integer_in(json);
  if (position < 0 || static_cast<size_t>(position) >= end)
    fail("a position must be below {}, but got {}", end, position);
  return static_cast<size_t>(position);
}

DType dtype_from_json(const Json& json) {
  const auto& name = json.get_ref<const std::string&>();
  const std::optional<DType> dtype = find_by(&DTypeInfo::name, name);
  if (!dtype) fail("there is no dtype \"{:.80}\"", name);
  return *dtype;
}

Json outline_to_json(const Outline& outline) {
  using enum Outline::Kind;
  Json json = {{"kind", outline_kinds[static_cast<size_t>(outline.kind)]}};
  if (outline.kind == Value) json["value"] = value_to_json(outline.value);
  if (outline.kind >= Tuple) json["children"] = Json::array();
  if (outline.kind >= Dict) json["keys"] = Json::array();
  for (const Outline& child : outline.children) json["children"].push_back(outline_to_json(child));
  for (const Outline::Value& key : outline.keys) json["keys"].push_back(value_to_json(key));
  return json;
}

Outline outline_from_json(const Json& json, size_t leaves) {
  int64_t found = 0;
  Outline outline = read_outline(json, found);
  if (static_cast<size_t>(found) != leaves)
    fail("a tree must have {} tensors, but has {}", leaves, found);
  return outline;
}

GraphWriter::GraphWriter(const Shape& symbols) : symbols_(symbols) {
  for (const Dim& symbol : symbols) table_.push_back({"symbol", hint(symbol)});
}

Json GraphWriter::symbol(const Factor& factor) const {
  return Json::array({position_of(to_dim(factor), symbols_)});
}

Json GraphWriter::row(const Json& content) {
  const auto [entry, added] = rows_.try_emplace(content, table_.size());
  if (added) table_.push_back(content);
  return Json::array({entry->second});
}

Json GraphWriter::write(const Guard& guard) {
  return {{"left", write(guard.left)},
          {"relation", guard.relation == Guard::Relation::Equal ? "equal" : "less"},
          {"right", write(guard.right)},
          {"answer", guard.answer}};
}

Json GraphWriter::write(const Node& node) {
  Json json = {{"op", info(node.prim).name}};
  for (const NodeId operand : node.operands) json["in"].push_back(operand);
  if (node.prim == Prim::Call) {
    const Control control = control_to_write(node.as<attr::Call>());
    json["control"] = control_kinds[static_cast<size_t>(control.kind)];
    json["constants"] = control.constants;
    json["carries"] = control.carries;
    json["length"] = write(control.length);
    json["reverse"] = control.reverse;
    for (const Graph& body : control.bodies) json["bodies"].push_back(write(body));
    return json;
  }
  const FlatAttributes flat = as_lists(node.attributes());
  if (flat.dtype) json["dtype"] = to_string(*flat.dtype);
  if (flat.value) json["value"] = value_to_json(*flat.value);
  for (const int64_t integer : flat.integers) json["axes"].push_back(integer);
  for (const Dim& size : flat.sizes) json["sizes"].push_back(write(size));
  return json;
}

Json GraphWriter::write(const Graph& graph) {
  const Graph flat = flatten_calls(graph);
  Json nodes = Json::array();
  for (NodeId id = 0; id < flat.size(); ++id) nodes.push_back(write(flat[id]));
  return {{"nodes", std::move(nodes)}, {"outputs", flat.outputs}};
}

GraphReader::GraphReader(const Json& table) {
  for (const Json& row : list_in(table)) {
    const auto& operation = row.at(0).get_ref<const std::string&>();
    if (operation == "symbol") {
      symbols_.push_back(make_symbol(static_cast<int64_t>(position_in(row.at(1), INT64_MAX))));
      table_.push_back(symbols_.back());
      continue;
    }
    const Dim a = size(row.at(1));
    const Dim b = size(row.at(2));
    if (operation != "add" && operation != "multiply" && operation != "divide")
      fail("there is no operation \"{:.80}\" on sizes", operation);
    if ((operation == "add" ? count_factors(a) + count_factors(b)
                            : count_factors(a) * count_factors(b)) > most_factors)
      fail("a size can have at most {} factors, but one has more", most_factors);
    table_.push_back(operation == "add"        ? a + b
                     : operation == "multiply" ? a * b
                                               : divide_polynomials(a, b));
  }
}

Dim GraphReader::size(const Json& json) const {
  return json.is_array() ? table_[position_in(json.at(0), table_.size())] : Dim(integer_in(json));
}

Guard GraphReader::guard(const Json& json) const {
  return {size(json.at("left")),
          named<Guard::Relation>(json.at("relation"), "relation", std::array{"equal", "less"}),
          size(json.at("right")), json.at("answer").get<bool>()};
}

Attributes GraphReader::attributes(Prim prim, const Json& node) const {
  if (prim == Prim::Call) {
    Control control{named<Control::Kind>(node.at("control"), "control", control_kinds),
                    {},
                    position_in(node.at("constants"), INT32_MAX),
                    position_in(node.at("carries"), INT32_MAX),
                    size(node.at("length")),
                    node.at("reverse").get<bool>()};
    for (const Json& body : list_in(node.at("bodies"))) control.bodies.push_back(graph(body));
    return call_of(std::move(control));
  }
  FlatAttributes flat;
  if (node.contains("dtype")) flat.dtype = dtype_from_json(node["dtype"]);
  if (node.contains("value")) flat.value = value_from_json<Number>(node["value"]);
  for (const Json& axis : list_or_none(node, "axes")) flat.integers.push_back(integer_in(axis));
  for (const Json& each : list_or_none(node, "sizes")) flat.sizes.push_back(size(each));
  Attributes attributes = info(prim).blank_attributes();
  fill_from_lists(flat, attributes);
  return attributes;
}

NodeId GraphReader::add_node(Graph& graph, const Json& node, const NodeIds& operands) const {
  if (node.at("op") == "log_det") return add_log_det(graph, operands);
  if (node.at("op") == "solve")
    return graph.add(Prim::Solve, with_factors(graph, operands),
                     attr::Solve{integer_in(node.at("axes").at(0)) != 0});
  const auto prim = named<Prim>(node.at("op"), prim_count, "operation",
                                [](Prim each) { return info(each).name; });
  return graph.add(prim, operands, attributes(prim, node));
}

Graph GraphReader::graph(const Json& json) const {
  Graph graph;
  graph.symbols = symbols_;
  std::vector<NodeId> ids;  // By position in the file.
  for (const Json& node : list_in(json.at("nodes"))) {
    NodeIds operands;
    for (const Json& operand : list_or_none(node, "in"))
      operands.push_back(ids[position_in(operand, ids.size())]);
    ids.push_back(add_node(graph, node, operands));
    Shape fixed = graph[ids.back()].type().shape;
    std::ranges::replace_if(fixed, &Dim::is_symbolic, 1);
    check_shape(fixed);
  }
  for (const Json& output : list_in(json.at("outputs")))
    graph.outputs.push_back(ids[position_in(output, ids.size())]);
  verify(graph);
  return flatten_calls(graph);
}

}  // namespace gradfuse::detail
