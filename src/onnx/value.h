#pragma once

#include "onnx/elements.h"

namespace gradfuse::detail::importer {

/// Only tensors of up to this many elements are computed on the host.
inline constexpr int64_t most_host_elements = 256;

/// A small tensor whose elements are sizes. Those may be symbolic, so a model's work on shapes
/// neither adds to a graph nor ends its capture.
struct SizeTensor {
  DType dtype = int64;
  Axes shape = {};
  Shape elements = {};
  /// In a floating-point one, each element stands for itself over this.
  int64_t divisor = 1;

  bool is_symbolic() const { return std::ranges::any_of(elements, &Dim::is_symbolic); }
};

/// What flows along an edge of a model's graph: a tensor, a sequence of them, or nothing.
class Value {
 public:
  using Sequence = std::vector<Value>;

  Value() = default;
  Value(Tensor tensor, const ElementType* narrow = nullptr)
      : tensor_(std::move(tensor)), narrow_(narrow) {}
  explicit Value(SizeTensor sizes);
  explicit Value(Sequence items) : items_(std::make_shared<const Sequence>(std::move(items))) {}
  /// A real tensor that depends on no input and no weight.
  static Value constant(Tensor tensor, const ElementType* narrow = nullptr);

  bool exists() const { return is_tensor() || items_; }
  bool is_tensor() const { return tensor_.defined() || sizes_; }
  /// Whether it is small, and its elements are known even under capture.
  bool is_on_host() const { return sizes_ || numbers_; }

  /// These raise for a value of another kind.
  Tensor tensor() const;
  Shape shape() const;
  DType dtype() const;
  const Sequence& items() const;

  /// Null unless it is on the host, and its elements are sizes.
  const SizeTensor* sizes() const { return sizes_.get(); }
  /// The only element of a constant.
  std::optional<Number> number() const;
  /// Null unless it is of a narrow type.
  const ElementType* narrow() const { return narrow_; }
  const ElementType& type() const { return narrow_ ? *narrow_ : element_type(dtype()); }
  Value as_narrow(const ElementType* narrow) const;

  /// The elements. For a value that is not on the host, this reads the tensor.
  Shape to_sizes() const;
  std::vector<double> to_reals() const;
  /// A real tensor, for a value on the host. It fixes the symbolic sizes among the elements.
  Tensor to_real_tensor() const;

 private:
  void require_tensor() const;

  Tensor tensor_;
  std::shared_ptr<const SizeTensor> sizes_;
  /// The elements of a small constant.
  std::shared_ptr<const std::vector<Number>> numbers_;
  std::shared_ptr<const Sequence> items_;
  const ElementType* narrow_ = nullptr;
};

using ValueList = SmallVector<Value, 4>;

}  // namespace gradfuse::detail::importer
