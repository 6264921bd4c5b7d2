#include "ops/operands.h"

#include <gradfuse/ops/elementwise.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/number.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

DType dtype_of_number(const Operand& operand) {
  if (symbolic_real_in(operand)) return get_default_dtype();
  return default_dtype(number_in(operand).value_or(int64_t{0}));
}

/// Beside complex numbers, each tensor of floats or of complex numbers counts, whatever its rank.
std::optional<DType> promoted_if_complex(std::initializer_list<const Operand*> operands) {
  bool has_complex = false;
  std::optional<DType> widest;
  for (const Operand* operand : operands) {
    const Tensor* tensor = tensor_in(*operand);
    if (!tensor) continue;
    const DType dtype = type_of(*tensor).dtype;
    has_complex = has_complex || is_complex(dtype);
    if (is_inexact(dtype) && !is_complex_number(*tensor) && widest != float64)
      widest = to_real(dtype);
  }
  return has_complex ? std::optional(to_complex(widest.value_or(get_default_dtype())))
                     : std::nullopt;
}

}  // namespace

const Tensor* tensor_in(const Operand& operand) {
  return std::get_if<Tensor>(&Access::state(operand).value);
}

const SymbolicReal* symbolic_real_in(const Operand& operand) {
  return std::get_if<SymbolicReal>(&Access::state(operand).value);
}

double specialized_value(const Operand& operand) {
  if (const SymbolicReal* real = symbolic_real_in(operand)) return real->specialize();
  const std::optional<Number> number = number_in(operand);
  return number ? to_double(*number) : static_cast<double>(integer_in(operand).specialize());
}

std::optional<Number> number_in(const Operand& operand) {
  const auto& value = Access::state(operand).value;
  if (const Number* number = std::get_if<Number>(&value)) return *number;
  const Dim* size = std::get_if<Dim>(&value);
  return size && !size->is_symbolic() ? std::optional<Number>(hint(*size)) : std::nullopt;
}

Dim integer_in(const Operand& operand) {
  const Dim* size = std::get_if<Dim>(&Access::state(operand).value);
  return size ? *size : Dim(to_integer(number_in(operand).value_or(false)));
}

DType promoted_dtype(std::initializer_list<const Operand*> operands) {
  if (const std::optional<DType> dtype = promoted_if_complex(operands)) return *dtype;
  // Tensors with axes, 0-d tensors, numbers.
  std::array<std::optional<DType>, 3> ranks;
  for (const Operand* operand : operands) {
    const Tensor* tensor = tensor_in(*operand);
    const DType dtype = tensor ? tensor->dtype() : dtype_of_number(*operand);
    if (tensor && dtype == float64) return float64;
    std::optional<DType>& rank = ranks[!tensor ? 2 : tensor->dim() == 0 ? 1 : 0];
    // A number's own dtype matters only if all the operands are numbers. If one of them needs
    // `uint64`, that is chosen, since it holds the others unless they are negative.
    rank = !tensor && rank && category_of(*rank) == category_of(dtype)
               ? (dtype == uint64 ? dtype : *rank)
               : promote_types(rank.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& rank : ranks) {
    if (rank && (!result || category_of(*rank) > category_of(*result))) result = rank;
  }
  if (ranks[2] == uint64 && result && is_integer(*result) && result != uint64)
    fail<DTypeError>("an integer from 2^63 on needs uint64 or a float beside it, but got {}",
                     *result);
  return result.value_or(get_default_dtype());
}

DType holding_all(std::initializer_list<const Operand*> operands, DType dtype) {
  for (const Operand* operand : operands) {
    if (!is_inexact(dtype) && tensor_in(*operand))
      dtype = promote_types(dtype, tensor_in(*operand)->dtype());
  }
  return dtype;
}

Tensor combine(Prim prim, Tensor a, Tensor b) {
  std::array operands = {std::move(a), std::move(b)};
  broadcast(operands);
  return detail::apply(prim, operands);
}

Tensor cast(const Tensor& x, DType dtype) {
  if (is_complex(x.dtype()) && !is_complex(dtype)) {
    if (dtype == bool_) return x != 0;
    require_not_complex(x);
  }
  return cast_dropping_imag(x, dtype);
}

Tensor cast_dropping_imag(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : apply(Prim::Cast, {x}, attr::Cast{dtype});
}

Tensor cast(const Operand& operand, DType dtype) {
  if (const SymbolicReal* real = symbolic_real_in(operand)) return real_as_tensor(*real, dtype);
  if (const Tensor* tensor = tensor_in(operand); tensor && is_complex_number(*tensor))
    return cast(complex_as_tensor(*tensor, to_complex(dtype)), dtype);
  const std::optional<Number> number = number_in(operand);
  return number ? constant({dtype}, *number) : cast(operand.tensor(), dtype);
}

Tensor cast_checked(const Operand& operand, DType dtype) {
  std::optional<Number> number = number_in(operand);
  const Dim* size = std::get_if<Dim>(&Access::state(operand).value);
  if (size && is_integer(dtype) && dtype != int64) {
    // These comparisons record guards, so a capture is reused only for sizes that fit the dtype.
    const bool too_high =
        info(dtype).digits < 63 && *size > static_cast<int64_t>(highest_integer(dtype));
    if (*size < lowest_integer(dtype) || too_high) number = hint(*size);
  }
  if (const SymbolicReal* real = symbolic_real_in(operand); real && !is_inexact(dtype))
    number = real->specialize();
  if (number && !fits(*number, dtype)) {
    fail<DTypeError>("the number must fit in {}, but got {}", dtype, spell_number(*number));
  }
  return cast(operand, dtype);
}

Tensor as_floating(const Operand& operand) {
  return cast(operand, at_least_float(promoted_dtype({&operand})));
}

Tensor as_real_floating(const Operand& operand) {
  Tensor value = as_floating(operand);
  require_not_complex(value);
  return value;
}

std::array<Tensor, 2> floating_pair(const Operand& a, const Operand& b) {
  const DType dtype = at_least_float(promoted_dtype({&a, &b}));
  std::array pair = {cast(a, dtype), cast(b, dtype)};
  broadcast(pair);
  return pair;
}

Tensor floats_in(const Operand& operand) {
  Tensor value = operand.tensor();
  require_floating(value);
  return value;
}

void require_not_complex(const Tensor& x) {
  if (is_complex(x.dtype()))
    fail<DTypeError>("needs real numbers, but got {}. Take real, imag or abs of it", type_of(x));
}

void require_floating(const Tensor& x) {
  if (!is_floating_point(x.dtype())) {
    fail<DTypeError>("needs a floating-point tensor, but got {}", type_of(x));
  }
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() < b.size() ? b : a;
  const Shape& shorter = a.size() < b.size() ? a : b;
  for (size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    // A plain 1 decides first, since asking about another size could record a guard.
    if (is(size, 1)) size = shorter[i];
    if (same(size, shorter[i]) || is_one(shorter[i])) continue;
    if (!is_one(size) && size != shorter[i]) return std::nullopt;
    if (is_one(size) || !shorter[i].is_symbolic()) size = shorter[i];
  }
  return result;
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  if (same(x.shape(), shape)) return x;
  const size_t added = shape.size() - x.shape().size();
  Shape aligned = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (axis < added ||
        (!same(x.shape()[axis - added], shape[axis]) && is_one(x.shape()[axis - added]))) {
      aligned[axis] = 1;
    }
  }
  const Tensor result = with_shape(x, aligned);
  return same(aligned, shape) ? result : apply(Prim::Expand, {result}, attr::NewShape{shape});
}

void broadcast(std::span<Tensor> tensors) {
  const auto differs = [&](const Tensor& x) { return !same(x.shape(), tensors[0].shape()); };
  if (std::none_of(tensors.begin() + 1, tensors.end(), differs)) return;
  Shape shape;
  for (const Tensor& x : tensors) {
    std::optional<Shape> both = broadcast_shapes(shape, x.shape());
    if (!both) {
      std::string got;
      for (const Tensor& each : tensors) {
        got += fmt::format("{}{}", got.empty() ? "" : " and ", in_message(type_of(each)));
      }
      fail<ShapeError>("the shapes must broadcast, but got {}", got);
    }
    shape = std::move(*both);
  }
  check_shape(concrete(shape));
  for (Tensor& x : tensors) x = broadcast_to(x, shape);
}

Axes sorted_axes(const Axes& axes, size_t rank) {
  std::array<bool, max_rank> chosen{};
  for (const int64_t axis : axes) {
    if (std::exchange(chosen[wrap_axis(axis, rank)], true)) {
      fail<IndexError>("each axis may be given once, but got {} again", axis);
    }
  }
  Axes sorted;
  for (size_t axis = 0; axis < rank; ++axis) {
    if (axes.empty() || chosen[axis]) sorted.push_back(static_cast<int64_t>(axis));
  }
  return sorted;
}

void require_elements(const Tensor& x, const Axes& axes) {
  for (const int64_t axis : axes) {
    if (is_zero(x.size(axis))) {
      fail<ShapeError>("needs at least one element along axis {}, but got {}", axis, type_of(x));
    }
  }
}

Tensor keep_axes(const Tensor& reduced, Shape shape, const Axes& axes, bool keepdim) {
  if (!keepdim) return reduced;
  for (const int64_t axis : axes) shape[static_cast<size_t>(axis)] = 1;
  return with_shape(reduced, shape);
}

Tensor without_axes(const Tensor& x, const Axes& axes) {
  Shape shape = x.shape();
  for (size_t i = axes.size(); i-- > 0;) shape.erase_at(static_cast<size_t>(axes[i]));
  return with_shape(x, shape);
}

Dim wrap_position(const Dim& position, const Dim& size) {
  return !is_symbol(position) && position < 0 ? position + size : position;
}

Tensor positions_along(const Shape& shape, size_t axis) {
  return along_axis(apply(Prim::Iota, {}, attr::Size{shape[axis]}), shape, axis);
}

Tensor setting(const Tensor& x, double value) {
  return constant({working_dtype(x.dtype())}, value);
}

Tensor setting(const Tensor& x, std::string_view name, const StoredOperand& option) {
  return scalar_option(name, option, working_dtype(x.dtype()));
}

Tensor scalar_option(std::string_view name, const StoredOperand& option, DType dtype) {
  const Operand operand = option.operand();
  const Tensor* tensor = tensor_in(operand);
  if (!tensor) return cast_checked(operand, dtype);
  if (!std::ranges::all_of(tensor->shape(), is_one)) {
    fail<ShapeError>("{} must be a number or a tensor with one element, but got {}", name,
                     type_of(*tensor));
  }
  return cast(with_shape(*tensor, {}), dtype);
}

std::optional<double> plain_value(const StoredOperand& option) {
  const Operand* operand = std::get_if<Operand>(&Access::state(option));
  const std::optional<Number> number = operand ? number_in(*operand) : std::nullopt;
  return number ? std::optional(to_double(*number)) : std::nullopt;
}

Tensor parameter(std::string_view role, const Tensor& given, const Tensor& x, const Shape& shape,
                 double absent) {
  if (!given.defined()) return constant({x.dtype()}, absent);
  if (given.shape() != shape) {
    fail<ShapeError>("the {} must have the shape {}, but got {}", role, shape, type_of(given));
  }
  if (given.dtype() != x.dtype() && (!is_narrow_float(x.dtype()) || given.dtype() != float32)) {
    fail<DTypeError>("the {} must be {}, but got {}", role, x.dtype(), type_of(given));
  }
  return with_shape(given, shape);
}

Tensor broadcast_checked(std::string_view role, const Tensor& given, const Shape& shape) {
  if (broadcast_shapes(shape, given.shape()) != shape) {
    fail<ShapeError>("the {} must broadcast to {}, but got {}", role, shape, type_of(given));
  }
  return broadcast_to(given, shape);
}

Tensor with_an_axis(const Tensor& x) { return x.dim() == 0 ? with_shape(x, 1) : x; }

Tensor as_int64(const Tensor& x) {
  return cast(x.dtype() == uint64 ? combine(Prim::Minimum, x, constant({uint64}, INT64_MAX)) : x,
              int64);
}

Tensor as_indices(const Operand& index) {
  const Tensor indices = index.tensor();
  // PyTorch takes bytes for a mask, so those are refused.
  if (!is_integer(indices.dtype()) || itemsize(indices.dtype()) == 1) {
    fail<DTypeError>("the index must be an integer of 16 bits or more, such as int64, but got {}",
                     type_of(indices));
  }
  return as_int64(indices);
}

}  // namespace gradfuse::detail

gradfuse::StoredOperand::operator double() const {
  const Operand* held = std::get_if<Operand>(&state_);
  if (!held || detail::tensor_in(*held)) {
    detail::fail<DTypeError>(
        "this option is a tensor or a variable, so it is no plain number. Compute with its "
        "operand(), or read it with operand().tensor().item()");
  }
  return detail::specialized_value(*held);
}
