#include "codegen/plan/scale.h"

#include <algorithm>
#include <bit>

#include "ir/passes.h"

namespace gradfuse::detail::codegen {

Scale::Scale(const Graph& graph, int64_t least_bytes)
    : least_bytes_(least_bytes), table_(graph.symbols) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const PrimKind kind = info(node.prim).kind;
    if (kind == PrimKind::View || node.prim == Prim::Constant ||
        std::ranges::none_of(node.type().shape, &Dim::is_symbolic))
      continue;
    const auto item = static_cast<int64_t>(itemsize(node.type().dtype));
    const SizeTable::Slot slot = table_.slot(node.type().numel() * item);
    if (std::ranges::count(bytes_, slot) == 0) bytes_.push_back(slot);
  }
  SmallVector<int64_t, 16> hints;
  for (const Dim& symbol : graph.symbols) hints.push_back(hint(symbol));
  typical_bytes_ = largest_bytes(hints);
}

int64_t Scale::largest_bytes(std::span<const int64_t> sizes) const {
  SmallVector<int64_t, 64> storage;
  const int64_t* values = table_.evaluate(sizes, storage);
  int64_t largest = least_bytes_;
  for (const SizeTable::Slot slot : bytes_) largest = std::max(largest, values[slot]);
  return largest;
}

int Scale::of(std::span<const int64_t> sizes) const {
  const int64_t bytes = largest_bytes(sizes);
  const auto fours = [](int64_t ratio) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(ratio)) - 1) / 2;
  };
  return bytes >= typical_bytes_ ? fours(bytes / typical_bytes_) : -fours(typical_bytes_ / bytes);
}

Graph with_hints(const Graph& graph, std::span<const int64_t> sizes) {
  Shape symbols;
  for (const int64_t size : sizes) symbols.push_back(make_symbol(size));
  Graph result = with_sizes(graph, Substitution(graph.symbols, symbols));
  result.symbols = symbols;
  return result;
}

}  // namespace gradfuse::detail::codegen
