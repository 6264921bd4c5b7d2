#pragma once

#include <gradfuse/detail/named_tree.h>
#include <gradfuse/ops.h>

#include "autodiff/pure_function.h"

namespace gradfuse::detail {

using VectorFunction = FunctionRef<Tensor(const Tensor&)>;

/// Turns trees like a model into one real vector and back, for code that knows only vectors.
/// A complex number becomes its two parts.
class Raveling {
 public:
  /// `role` is what messages call the model. Raises if a leaf has fewer than 32 bits or is no
  /// float.
  Raveling(NamedTree model, std::string role, bool may_be_empty = false);

  const TensorType& type() const { return type_; }
  /// The model's own values.
  Tensor vector() const;
  /// Raises unless `given` has the model's structure and shapes. Its precision may differ.
  Tensor vector(const NamedTree& given, std::string_view role) const;
  /// Any leading axes of `vectors` become those of each leaf.
  tree::Flat tree(const Tensor& vectors) const;
  /// The tree of one vector, for a user's function.
  tree::Flat argument(const Tensor& vector) const;

  /// A user's function from such trees to such trees, as one of vectors.
  PureFunction capture(TreeFunction function, const std::string& name) const;

 private:
  Tensor joined_leaves(std::span<const Tensor> leaves) const;

  NamedTree model_;
  std::string role_;
  std::vector<TensorType> leaves_;
  TensorType type_{float32};
};

/// A function of one tensor that gives one.
inline auto of_vector(const PureFunction& function) {
  return [&function](const Tensor& x) { return function({&x, 1})[0]; };
}

}  // namespace gradfuse::detail
