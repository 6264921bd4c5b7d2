#pragma once

#include <memory>

#include "ir/graph.h"
#include "ir/view.h"
#include "sparse/column_sets.h"

namespace gradfuse::detail {

/// The set of columns for each element of a tensor. Views of it share its list.
class Dependence {
 public:
  Dependence() = default;
  /// The same set for every element.
  Dependence(const Shape& shape, SetId all) : view_(View::repeating(shape)), all_(all) {}
  /// `sets` is in row-major order.
  Dependence(const Shape& shape, std::vector<SetId> sets);

  const Shape& shape() const { return view_.sizes; }
  /// Set if it is known that all elements have one set.
  std::optional<SetId> uniform() const { return sets_ ? std::nullopt : std::optional(all_); }
  /// The set at an offset that `view()` gives.
  SetId at(int64_t place) const { return sets_ ? (*sets_)[static_cast<size_t>(place)] : all_; }
  const View& view() const { return view_; }

  Dependence with_view(View view) const;
  Dependence viewed(Prim prim, const Attributes& attributes) const;
  /// The sets in row-major order. The second takes over the list if nothing else shares it.
  std::vector<SetId> elements() const;
  std::vector<SetId> take_elements();

 private:
  View view_;
  SetId all_ = independent;
  std::shared_ptr<std::vector<SetId>> sets_;
};

/// What the result of a primitive depends on. `selector` has the values of the condition of a
/// `where`, or of the indices of a gather or a scatter. It is undefined if they could be any.
Dependence dependence_of(const Graph& graph, const Node& node, const TensorType& type,
                         std::span<Dependence> operands, const Tensor& selector, ColumnSets& sets);

Dependence joined_elements(const Dependence& a, const Dependence& b, ColumnSets& sets);
/// The union along `axes`, each of which keeps a size of 1.
Dependence joined_along(const Dependence& x, const Axes& axes, ColumnSets& sets);
/// The union over all elements.
SetId join_all(const Dependence& x, ColumnSets& sets);

}  // namespace gradfuse::detail
