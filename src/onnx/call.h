#pragma once

#include <gradfuse/ops.h>

#include "core/diagnostics.h"
#include "core/sizes/symbolic.h"
#include "onnx/network.h"

namespace gradfuse::detail::importer {

/// The values of one call of a network.
class Frame {
 public:
  /// `weights` has a tensor for each of the network's.
  Frame(const Network& network, std::span<const Tensor> weights);

  ValueList run(const Block& block, std::span<const Value> inputs);
  const Value& value(Slot slot) const { return values_[slot]; }

  /// The dtype that stands for one of the file's. After `nn::cast` the weights have another one,
  /// and so does all that had theirs.
  DType actual(DType dtype) const {
    return recast_ && dtype == recast_->first ? recast_->second : dtype;
  }

 private:
  /// Returns false if the step's parts have to run in its place.
  bool run(const Step& step);
  Value in_actual_dtype(const Value& value) const;

  std::vector<Value> values_;
  std::optional<std::pair<DType, DType>> recast_;
};

/// The results of a step, in order.
struct Results : ValueList {
  Results() = default;
  Results(Tensor tensor) { push_back(std::move(tensor)); }
  Results(Value value) { push_back(std::move(value)); }
  Results(std::initializer_list<Value> values) : SmallVector(values) {}
  Results(ValueList values) : SmallVector(std::move(values)) {}
  Results(const std::vector<Tensor>& tensors) : SmallVector(tensors.begin(), tensors.end()) {}
};

/// A step with its inputs, as an operator sees it. Whatever is missing or does not fit raises.
class Call {
 public:
  /// `frame` is null while a model is being loaded.
  Call(const Step& step, ValueList inputs, Frame* frame)
      : step_(step), inputs_(std::move(inputs)), frame_(frame) {}

  const Step& step() const { return step_; }
  int64_t opset() const { return step_.opset; }
  Frame& frame() const { return *frame_; }
  /// Whether the node has this output.
  bool wants(size_t output) const {
    return output < step_.outputs.size() && step_.outputs[output] != no_slot;
  }

  const ValueList& inputs() const { return inputs_; }
  bool has(size_t input) const { return input < inputs_.size() && inputs_[input].exists(); }
  const Value& value(size_t input) const;
  Tensor operator[](size_t input) const { return value(input).tensor(); }
  /// Undefined if it is left out.
  Tensor optional(size_t input) const { return has(input) ? (*this)[input] : Tensor(); }
  std::vector<Tensor> tensors(size_t first = 0) const;
  /// The same as a tensor, but a constant with no axes gives a plain number.
  Operand operand(size_t input) const;

  /// The elements of an input, on the host.
  Shape sizes(size_t input) const { return value(input).to_sizes(); }
  Dim size(size_t input) const;
  Axes integers(size_t input) const;
  double real(size_t input) const;
  /// What older operator sets have as the attribute `name`, and newer ones as an input.
  std::optional<Shape> sizes(size_t input, std::string_view name) const;

  /// Attributes. One with no `otherwise` is required.
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  double real(std::string_view name, double otherwise) const;
  std::string_view text(std::string_view name,
                        std::optional<std::string_view> otherwise = {}) const;
  /// One of the texts in `allowed`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> allowed) const;
  /// Empty if it is left out.
  Axes integers(std::string_view name) const;
  /// Exactly `count` integers, each of which is `otherwise` by default.
  Axes integers(std::string_view name, size_t count, int64_t otherwise) const;
  const Block& block(std::string_view name) const;
  /// The attribute "axis", counted from the front of the first input.
  int64_t axis(std::optional<int64_t> otherwise) const;
  /// An attribute that gives an element type.
  const ElementType& type(std::string_view name, const ElementType* otherwise = nullptr) const;

 private:
  template <class T>
  const T* setting(std::string_view name, bool is_required) const;

  const Step& step_;
  ValueList inputs_;
  Frame* frame_;
};

/// An axis counted from the front. It raises for one that a tensor of this rank lacks.
int64_t from_front(int64_t axis, size_t rank);
/// The axes from `first` up to but not including `end`.
Axes axes_between(int64_t first, int64_t end);
/// The tensor, which must have from `least` to `most` axes.
Tensor of_rank(const Tensor& x, int64_t least, int64_t most);
/// A vector as a tensor that broadcasts along one axis of a tensor of this rank.
Tensor along(const Tensor& vector, int64_t axis, int64_t rank);
/// `x` with an index for one axis.
Tensor indexed(const Tensor& x, int64_t axis, Index index);
/// A 16-bit float as `float32`, and any other tensor as it is.
Tensor at_least_single(const Tensor& x);

/// The result of a step, if it is the same in every call and is known without running a kernel.
std::optional<Value> constant_result(const Step& step, const std::vector<Value>& constants);
/// Computes host work without adding to a graph. It gives nothing if the inputs are not on the
/// host.
std::optional<Results> run_on_host(const Call& call);

}  // namespace gradfuse::detail::importer
