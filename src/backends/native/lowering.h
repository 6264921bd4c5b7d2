#pragma once

#include "backends/native/program.h"

namespace gradfuse::detail::native {

using Reads = SmallVector<Read, 2>;

/// Builds the program for a graph. Each step adds ops, and returns a read of their result.
class Lowering {
 public:
  Program run(const Graph& graph, std::span<const View> layouts);

 private:
  // In lower.cpp.
  Read lower_node(const Node& node, const Reads& in);
  Read factorize(const Node& node, Reads in);
  Read flow(const Node& call, Reads in);
  Read result_of(const Read& flow, size_t position);
  /// In memory, with no gaps and in row-major order.
  Read dense(const Read& read);
  void add_output(const TensorType& type, const Read& value, std::vector<bool>& taken);

  // In lower_maps.cpp.
  const Op& source(const Read& read) const { return program_.ops[read.source]; }
  Read add(Op op);
  Read constant(const TensorType& type, const Number& value);
  /// In row-major order.
  Read copy(const Read& read);
  Read view(const Read& read, Prim prim, const Attributes& attributes);
  Read map(Prim prim, DType dtype, Reads reads);
  Read cast(const Read& read, DType dtype);
  Read in_memory(const Read& read);
  Read check(const Read& index, const Dim& bound, CheckRole role);
  Read gather(const Read& from, const Read& index, size_t axis);
  Read add_map(Op op);
  std::optional<int> free_cost(const Op& map) const;
  /// Adds an op that walks its rows in the order in which its operands lie in memory.
  Read add_in_memory_order(Op op);

  // In lower_reductions.cpp.
  Read reduce(Prim combine, DType dtype, Reads reads, const Axes& axes);
  Read contract(Read a, Read b, const TensorType& type);
  Read convolve(Read image, Read weight, const Node& node);
  Read by_copied_windows(Read windows, Read filters, const Shape& shape);

  // In lower_updates.cpp.
  /// Adds an update or a scan. `columns` are the axes along which its steps depend on each other.
  Read update(Op op, Read target, const Axes& columns, const Shape& shape);
  Read scatter(const Reads& in, size_t axis, Prim combine);
  Read concat(const Reads& parts, const TensorType& type, size_t axis);
  Read overlap_add(const Read& windows, const Node& node);
  Read scan(const Reads& in, size_t axis);

  Program program_;
  Origin origin_;
  NodeId node_ = 0;
};

/// The dtype that contractions and scatters of `dtype` add up in.
inline DType summing_dtype(DType dtype) {
  return promote_types(dtype, is_floating_point(dtype) ? float32 : int32);
}

}  // namespace gradfuse::detail::native
