#include <gradfuse/ops/factories.h>
#include <gradfuse/tensor.h>

#include <cstring>

#include "core/diagnostics.h"
#include "core/gpu/placement.h"
#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse {

using namespace detail;

DType Tensor::dtype() const { return type_of(*this).dtype; }

Device Tensor::device() const { return type_of(*this).device; }

const Shape& Tensor::shape() const { return type_of(*this).shape; }

int64_t Tensor::dim() const { return static_cast<int64_t>(shape().size()); }

Dim Tensor::size(int64_t dim, Location where) const {
  const OpScope op("size", where);
  return size_at(type_of(*this), dim);
}

Dim Tensor::numel() const { return type_of(*this).numel(); }

bool Tensor::is_contiguous() const { return state_of(*this).elements.contiguous; }

Tensor::operator bool() const {
  const OpScope op("bool", Location());
  if (numel() != 1) {
    fail<ShapeError>(
        "a condition needs one element, but got {}. For each element, use where, logical_and, "
        "logical_or or logical_not",
        type_of(*this));
  }
  return is_complex(dtype()) ? item<std::complex<double>>() != 0.0 : item<bool>();
}

namespace detail {
namespace {

/// Fixes any symbolic sizes to their values, with guards, since a user's memory has one extent.
Shape specialized(const Shape& shape) {
  Shape sizes;
  for (const Dim& size : shape) sizes.push_back(size.specialize());
  check_shape(sizes);
  return sizes;
}

/// A value that is read as an integer or a bool has no slope, so no gradient is lost with it.
void announce_value_read(const Tensor& tensor, DType dtype) {
  if (is_inexact(dtype)) note_value_read(tensor);
}

}  // namespace

void copy_elements(const Tensor& tensor, DType dtype, void* out, Location where) {
  const OpScope op("to_vector", where);
  write_elements(tensor, dtype, out);
  announce_value_read(tensor, dtype);
}

void write_elements(const Tensor& tensor, DType dtype, void* out) {
  const Elements& elements = elements_on_device(tensor);
  if (tensor.device().is_cuda()) return write_elements(on_host(tensor), dtype, out);
  const DType from = tensor.dtype();
  const auto count = static_cast<size_t>(hint(tensor.numel()));
  // Borrowed bools may hold any byte, so they are never copied as they are.
  if (from == dtype && elements.contiguous && dtype != bool_ && count > 0) {
    std::memcpy(out, elements.data, count * itemsize(dtype));
    return;
  }
  auto* next = static_cast<std::byte*>(out);
  for_each_element(tensor, [&](const std::byte* element) {
    convert_element(element, from, next, dtype);
    next += itemsize(dtype);
  });
}

void copy_only_element(const Tensor& tensor, DType dtype, void* out, Location where) {
  const OpScope op("item", where);
  if (tensor.numel() != 1) {
    fail<ShapeError>("needs a tensor with one element, but got {}", type_of(tensor));
  }
  const Tensor readable = on_host(tensor);
  const std::byte* element = state_of(readable).elements.data;
  if (is_integer(dtype)) {
    if (const Number value = load_element(element, tensor.dtype()); !fits(value, dtype))
      fail<DTypeError>("the value must fit in {}, but got {}", dtype, spell_number(value));
  }
  convert_element(element, tensor.dtype(), static_cast<std::byte*>(out), dtype);
  announce_value_read(tensor, dtype);
}

const void* contiguous_data(const Tensor& tensor, DType dtype, Location where) {
  const OpScope op("data", where);
  if (tensor.dtype() != dtype) {
    fail<DTypeError>("was asked for {} elements, but got {}", dtype, type_of(tensor));
  }
  const Elements& elements = elements_of(tensor);
  if (!elements.contiguous) {
    fail<ShapeError>("needs a contiguous tensor, but got a strided view ({}). Use contiguous()",
                     type_of(tensor));
  }
  announce_value_read(tensor, dtype);
  return elements.data;
}

Tensor borrow(const void* data, DType dtype, const Shape& shape, const BlobOptions& options,
              Location where) {
  const OpScope op("from_blob", where);
  TensorType type{dtype, specialized(shape)};
  if (!data && !is(type.numel(), 0)) fail("needs a pointer to {}, but got null", type);
  Strides strides(options.strides.begin(), options.strides.end());
  if (strides.empty()) strides = row_major_strides(type.shape);
  if (strides.size() != type.rank()) {
    fail<ShapeError>("needs one stride for each axis of {}, but got {}", type, strides.size());
  }
  return make_borrowed(std::move(type), const_cast<void*>(data), std::move(strides),
                       {options.owner});
}

Tensor borrow_mapped(const void* data, DType dtype, const Shape& shape,
                     std::shared_ptr<const void> mapping) {
  const Tensor view = make_borrowed({dtype, shape}, const_cast<void*>(data),
                                    row_major_strides(shape), {std::move(mapping), true});
  return reinterpret_cast<uintptr_t>(data) % itemsize(dtype) == 0 ? view : retained(view);
}

bool is_mapped(const Tensor& tensor) { return is_borrowed(tensor) && !may_change(tensor); }

Tensor in_own_memory(const Tensor& tensor) { return retained(tensor); }

Tensor moved(const Tensor& tensor, Device device) { return placed(tensor, device); }

Tensor filled(DType dtype, const Shape& shape, FunctionRef<void(std::byte*)> fill) {
  const Tensor result = allocate_tensor({dtype, shape});
  fill(elements_of(result).data);
  return retained(result);
}

Tensor copy_in(const void* data, DType dtype, const Shape& shape, const TensorOptions& options,
               Location where) {
  const OpScope op("tensor", where);
  const Tensor source = borrow(data, dtype, shape, {}, where);
  Tensor copy = allocate_tensor({options.dtype.value_or(dtype), source.shape()});
  if (copy.dtype() != dtype && is_integer(copy.dtype())) {
    for_each_element(source, [&](const std::byte* element) {
      if (const Number value = load_element(element, dtype); !fits(value, copy.dtype())) {
        fail<DTypeError>("the values must fit in {}, but got {}", copy.dtype(),
                         spell_number(value));
      }
    });
  }
  copy_elements(source, copy.dtype(), elements_of(copy).data, where);
  return placed(copy, options.device.value_or(Device()));
}

Tensor complex_number(std::complex<double> value) {
  Tensor held =
      filled(complex128, {}, [&](std::byte* out) { std::memcpy(out, &value, sizeof value); });
  Access::state(held)->source.number = true;
  return held;
}

void note_length(Shape& shape, size_t depth, size_t length, Location where) {
  const OpScope op("tensor", where);
  if (depth == shape.size()) shape.push_back(length);
  if (shape[depth] != length) {
    fail<ShapeError>("the lists along axis {} must have one length, but got {} and {}", depth,
                     shape[depth], length);
  }
}

}  // namespace detail
}  // namespace gradfuse
