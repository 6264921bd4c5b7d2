#include "autodiff/raveling.h"

#include "autodiff/named_trees.h"
#include "core/tree.h"

namespace gradfuse::detail {
namespace {

Dim real_count(const TensorType& type) { return type.numel() * (is_complex(type.dtype) ? 2 : 1); }

}  // namespace

Raveling::Raveling(NamedTree model, std::string role, bool may_be_empty)
    : model_(std::move(model)), role_(std::move(role)) {
  if (!model_.description.number_paths.empty())
    fail<DTypeError>("{} must hold tensors, but got a plain number in it", role_);
  Dim count = 0;
  for (const tree::Leaf& leaf : model_.flat.leaves) {
    const TensorType& type = leaves_.emplace_back(type_of_leaf(leaf));
    if (to_real(type.dtype) != float32 && to_real(type.dtype) != float64) {
      const std::string& path = model_.description.leaf_paths[leaves_.size() - 1];
      fail<DTypeError>("{}{}{} must be float32, float64 or complex, but got {}", role_,
                       path.empty() ? "" : ".", path, type);
    }
    type_.dtype = promote_types(type_.dtype, to_real(type.dtype));
    count += real_count(type);
  }
  if (leaves_.empty() || (!may_be_empty && count == 0))
    fail<ShapeError>("{} must hold at least one number, but got none", role_);
  type_.shape = {count};
}

Tensor Raveling::joined_leaves(std::span<const Tensor> leaves) const {
  std::vector<Tensor> parts;
  for (const Tensor& leaf : leaves)
    parts.push_back(flatten(is_complex(leaf.dtype()) ? view_as_real(leaf) : leaf).to(type_.dtype));
  return reshape(parts.size() == 1 ? parts[0] : concat(parts), type_.shape);
}

Tensor Raveling::vector() const { return joined_leaves(values_of(model_.flat)); }

Tensor Raveling::vector(const NamedTree& given, std::string_view role) const {
  NamedTree converted = given;
  for (size_t i = 0; i < std::min(leaves_.size(), given.flat.leaves.size()); ++i) {
    const Tensor leaf = given.flat.leaves[i].value();
    if (is_complex(leaves_[i].dtype) || !is_complex(leaf.dtype()))
      converted.flat.leaves[i] = leaf.to(leaves_[i].dtype);
  }
  return joined_leaves(matching_leaves(converted, role, model_, role_));
}

tree::Flat Raveling::tree(const Tensor& vectors) const {
  Tensors leaves;
  Dim start = 0;
  for (const TensorType& type : leaves_) {
    Shape shape = vectors.shape();
    shape.pop_back();
    shape.append(type.shape.begin(), type.shape.end());
    if (is_complex(type.dtype)) shape.push_back(2);
    const Tensor part =
        reshape(narrow(vectors, -1, start, real_count(type)), shape).to(to_real(type.dtype));
    leaves.push_back(is_complex(type.dtype) ? view_as_complex(part) : part);
    start += real_count(type);
  }
  return with_leaves(model_.flat, leaves);
}

tree::Flat Raveling::argument(const Tensor& vector) const {
  return as_arguments(model_.flat, values_of(tree(vector)));
}

PureFunction Raveling::capture(TreeFunction function, const std::string& name) const {
  return {name, {&type_, 1}, [&, origin = current_origin()](std::span<const Tensor> in) {
            const NamedTree result = function(argument(in[0]));
            const OpScope again(origin);
            return Tensors{vector(result, "result")};
          }};
}

}  // namespace gradfuse::detail
