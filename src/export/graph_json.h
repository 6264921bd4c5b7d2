#pragma once

#include "core/sizes/polynomial.h"
#include "export/program.h"
#include "io/json.h"

/// The parts of a program file's JSON, as docs/program-format.md describes them. A reader raises
/// for anything else, with the library's errors or the parser's.
namespace gradfuse::detail {

using io::files::Json;

/// For the graphs and guards of one overload, which share a table of symbolic sizes.
class GraphWriter {
 public:
  explicit GraphWriter(const Shape& symbols);

  Json write(const Graph& graph);
  Json write(const Guard& guard);
  const Json& table() const { return table_; }

  // `evaluate_in` calls these to write a symbolic size as rows of the table.
  static Json constant(int64_t value) { return value; }
  Json symbol(const Factor& factor) const;
  Json add(const Json& a, const Json& b) { return a == 0 ? b : row({"add", a, b}); }
  Json multiply(const Json& a, const Json& b) { return a == 1 ? b : row({"multiply", a, b}); }
  Json divide(const Json& a, const Json& b) { return row({"divide", a, b}); }

 private:
  Json row(const Json& content);
  Json write(const Dim& size) { return evaluate_in(*this, size); }
  Json write(const Node& node);

  Shape symbols_;
  Json table_ = Json::array();
  std::map<Json, size_t> rows_;
};

class GraphReader {
 public:
  explicit GraphReader(const Json& table);

  /// Reads a graph, and raises unless it passes `verify`.
  Graph graph(const Json& json) const;
  Guard guard(const Json& json) const;

 private:
  Dim size(const Json& json) const;
  Attributes attributes(Prim prim, const Json& node) const;
  NodeId add_node(Graph& graph, const Json& node, const NodeIds& operands) const;

  Shape symbols_, table_;
};

Json outline_to_json(const Outline& outline);
/// Its leaves are numbered in order, and there must be `leaves` of them.
Outline outline_from_json(const Json& json, size_t leaves);

DType dtype_from_json(const Json& json);
const Json::array_t& list_in(const Json& json);
/// Raises unless it is an integer in [0, `end`).
size_t position_in(const Json& json, size_t end);

}  // namespace gradfuse::detail
