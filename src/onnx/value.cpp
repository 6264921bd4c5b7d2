#include "onnx/value.h"

#include <gradfuse/ops.h>

#include <cmath>

#include "core/diagnostics.h"
#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse::detail::importer {
namespace {

/// Floats are sizes too if a small power of two makes them whole, as the scales of images are.
std::optional<SizeTensor> as_size_tensor(const Tensor& tensor, const std::vector<Number>& numbers) {
  constexpr int64_t largest_divisor = 1024;
  constexpr double largest_exact = 1 << 24;
  SizeTensor sizes{tensor.dtype()};
  if (sizes.dtype == uint64) return std::nullopt;
  for (const Dim& size : tensor.shape()) sizes.shape.push_back(hint(size));
  const bool is_real = is_floating_point(sizes.dtype);
  const auto scaled = [&](const Number& n) {
    return to_double(n) * static_cast<double>(sizes.divisor);
  };
  for (const Number& number : numbers) {
    if (is_real && !(std::abs(to_double(number)) <= largest_exact)) return std::nullopt;
    while (is_real && scaled(number) != std::floor(scaled(number))) {
      if (sizes.divisor == largest_divisor) return std::nullopt;
      sizes.divisor *= 2;
    }
  }
  for (const Number& number : numbers)
    sizes.elements.push_back(is_real ? static_cast<int64_t>(scaled(number)) : to_integer(number));
  return sizes;
}

Shape shape_of_sizes(const SizeTensor& sizes) { return {sizes.shape.begin(), sizes.shape.end()}; }

}  // namespace

Value::Value(SizeTensor sizes) : sizes_(std::make_shared<const SizeTensor>(std::move(sizes))) {}

Value Value::constant(Tensor tensor, const ElementType* narrow) {
  Value value(std::move(tensor), narrow);
  const Tensor& own = value.tensor_;
  if (hint(own.numel()) > most_host_elements || is_complex(own.dtype())) return value;
  value.numbers_ = std::make_shared<const std::vector<Number>>(numbers_of(own));
  if (std::optional<SizeTensor> sizes = as_size_tensor(own, *value.numbers_))
    value.sizes_ = std::make_shared<const SizeTensor>(std::move(*sizes));
  return value;
}

Tensor Value::tensor() const {
  // A number in a graph can be folded into the code, which a tensor beside it cannot.
  if (const std::optional<Number> only = number(); only && thread_state.capture)
    return std::visit([&](auto x) { return full(shape(), x, {dtype()}); }, *only);
  if (tensor_.defined()) return tensor_;
  const Shape own_shape = shape();
  if (!sizes_->is_symbolic()) return to_real_tensor();
  std::vector<Tensor> elements;
  for (const Dim& size : sizes_->elements) elements.push_back(full({}, size, {int64}));
  const Tensor whole = reshape(stack(elements), own_shape).to(sizes_->dtype);
  return sizes_->divisor == 1 ? whole : whole / sizes_->divisor;
}

void Value::require_tensor() const {
  if (!is_tensor()) fail<FormatError>("needs a tensor, but got {}", items_ ? "a sequence" : "none");
}

Shape Value::shape() const {
  require_tensor();
  return tensor_.defined() ? tensor_.shape() : shape_of_sizes(*sizes_);
}

DType Value::dtype() const {
  require_tensor();
  return sizes_ ? sizes_->dtype : tensor_.dtype();
}

const Value::Sequence& Value::items() const {
  if (!items_) fail<FormatError>("needs a sequence, but got {}", is_tensor() ? "a tensor" : "none");
  return *items_;
}

std::optional<Number> Value::number() const {
  if (numbers_) return numbers_->size() == 1 ? std::optional(numbers_->front()) : std::nullopt;
  if (!sizes_ || sizes_->elements.size() != 1 || sizes_->is_symbolic() || sizes_->divisor != 1)
    return std::nullopt;
  return convert(hint(sizes_->elements[0]), sizes_->dtype);
}

Value Value::as_narrow(const ElementType* narrow) const {
  Value value = *this;
  value.narrow_ = narrow;
  return value;
}

Shape Value::to_sizes() const {
  if (sizes_ && sizes_->divisor == 1) return sizes_->elements;
  return (is_on_host() ? to_real_tensor() : tensor()).to_vector<int64_t>();
}

std::vector<double> Value::to_reals() const {
  return (is_on_host() ? to_real_tensor() : tensor()).to_vector<double>();
}

Tensor Value::to_real_tensor() const {
  if (tensor_.defined()) return tensor_;
  const SizeTensor& sizes = *sizes_;
  return filled(sizes.dtype, shape_of_sizes(sizes), [&](std::byte* out) {
    for (const Dim& size : sizes.elements) {
      Number number = size.specialize();
      if (sizes.divisor != 1) number = to_double(number) / static_cast<double>(sizes.divisor);
      store_element(std::exchange(out, out + itemsize(sizes.dtype)), sizes.dtype, number);
    }
  });
}

}  // namespace gradfuse::detail::importer
