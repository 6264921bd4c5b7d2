// Values on their way into and out of Python: lists, NumPy and DLPack.

#include <nanobind/ndarray.h>

#include <algorithm>

#include "bindings.h"
#include "core/diagnostics.h"
#include "core/dlpack.h"
#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse::python {
namespace {

using namespace gradfuse::detail;

nb::dlpack::dtype dlpack_dtype(DType dtype) {
  return {dlpack_code(dtype), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

/// The tensor of a `Tensor`, or the value of a `Variable`.
std::optional<Tensor> tensor_of(nb::handle object) {
  if (!nb::isinstance<Tensor>(object) && !nb::isinstance<Variable>(object)) return std::nullopt;
  return Operand(nb::cast<AnyOperand>(object)).tensor();
}

Tensor borrow_array(nb::handle source) {
  if (const std::optional<Tensor> own = tensor_of(source)) refuse_differentiated(*own, "DLPack");
  const auto array = std::make_shared<nb::ndarray<nb::ro, nb::device::cpu>>();
  const bool imported = nb::try_cast(source, *array, /*convert=*/false) && array->is_valid();
  const auto [code, bits, lanes] = imported ? array->dtype() : nb::dlpack::dtype();
  if (const std::optional<DType> dtype = dtype_of_dlpack(code, bits, lanes)) {
    const size_t rank = array->ndim();
    return borrow(array->data(), *dtype, Shape(array->shape_ptr(), array->shape_ptr() + rank),
                  {{array->stride_ptr(), array->stride_ptr() + rank}, array}, nowhere);
  }
  fail<DTypeError>(
      "needs an array on the CPU, in native byte order and of a dtype that gradfuse has, but got a "
      "{} of {}",
      nb::inst_name(source).c_str(),
      nb::str(nb::getattr(source, "dtype", nb::str("no dtype"))).c_str());
}

void collect_numbers(nb::handle data, size_t depth, Shape& shape, std::vector<Number>& numbers) {
  const bool nested = PyList_Check(data.ptr()) || PyTuple_Check(data.ptr());
  if (nested ? depth >= shape.size() && !numbers.empty() : depth != shape.size()) {
    fail<ShapeError>("the lists must nest equally deep, but differ at axis {}", depth);
  }
  if (nested) {
    note_length(shape, depth, nb::len(data), nowhere);
    check_shape(shape);
    for (const nb::handle part : data) collect_numbers(part, depth + 1, shape, numbers);
  } else if (const std::optional<Number> number = to_number(specialized(data))) {
    numbers.push_back(*number);
  } else {
    if (const std::optional<Tensor> own = tensor_of(data))
      refuse_differentiated(*own, "a copy of a list, unlike stack,");
    fail<DTypeError>("needs numbers that fit in 64 bits, but got a {}",
                     nb::inst_name(data).c_str());
  }
}

Tensor from_lists(nb::handle data, std::optional<DType> dtype) {
  Shape shape;
  std::vector<Number> numbers;
  collect_numbers(data, 0, shape, numbers);
  const auto highest = std::ranges::max_element(numbers, {}, &Number::index);
  Tensor result =
      allocate_tensor({dtype.value_or(numbers.empty() ? float32 : default_dtype(*highest)), shape});
  auto next = numbers.begin();
  for_each_element(result, [&](std::byte* element) {
    if (!fits(*next, result.dtype())) {
      fail<DTypeError>("the values must fit in {}, but got {}", result.dtype(),
                       spell_number(*next));
    }
    store_element(element, result.dtype(), *next++);
  });
  return result;
}

Tensor make_tensor(nb::handle data, std::optional<DType> dtype) {
  const OpScope op("tensor", nowhere);
  Tensor source;
  if (const std::optional<Tensor> own = tensor_of(data)) {
    // A capture cannot know whether its calls will be differentiated. The copy is therefore not
    // detached, so that such a call gets the right gradient.
    refuse_differentiated(*own, "a copy");
    source = *own;
  } else if (AnyOperand symbolic; !to_number(data) && nb::try_cast(data, symbolic)) {
    return released([&] { return full({}, symbolic, {dtype}); });
  } else if (nb::hasattr(data, "__dlpack__")) {
    source = borrow_array(data);
  } else if (nb::hasattr(data, "__array__")) {
    source = borrow_array(data.attr("__array__")());
  } else {
    return from_lists(data, dtype);
  }
  return released([&] { return retained(source.to(dtype.value_or(source.dtype()))); });
}

/// Giving a stand-in its values may run kernels, so this is done without the GIL.
Tensor real_tensor(const char* operation, const AnyOperand& x) {
  return released([&] {
    const OpScope op(operation, nowhere);
    Tensor tensor = Operand(x).tensor();
    elements_of(tensor);
    if (on_value_read) on_value_read(tensor);
    return tensor;
  });
}

/// The same, for a conversion that Python or another library makes without the user's asking.
Tensor implicitly_read(const char* operation, const AnyOperand& x, const char* conversion) {
  // Only a real tensor shows whether a tape outside its capture follows it.
  Tensor tensor = real_tensor(operation, x);
  refuse_differentiated(tensor, conversion);
  return tensor;
}

template <class Framework>
auto share(const Tensor& tensor) {
  const Elements& elements = elements_of(tensor);
  std::vector<size_t> shape;
  for (const Dim& size : tensor.shape()) shape.push_back(static_cast<size_t>(size));
  return nb::ndarray<Framework, nb::ro>(elements.data, shape.size(), shape.data(), nb::cast(tensor),
                                        elements.strides.data(), dlpack_dtype(tensor.dtype()),
                                        nb::device::cpu::value);
}

auto to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == bfloat16)
    fail<DTypeError>("numpy: NumPy has no bfloat16. Convert it first, with to(float32)");
  return share<nb::numpy>(tensor);
}

nb::object to_dlpack(const AnyOperand& x, const nb::kwargs& options) {
  Tensor tensor = implicitly_read("__dlpack__", x, "DLPack");
  const nb::object copy = options.get("copy", nb::none());
  // PyTorch has no negative strides. Only borrowed memory can.
  const bool reversed =
      std::ranges::any_of(elements_of(tensor).strides, [](int64_t s) { return s < 0; });
  if (copy.is(Py_True) || (reversed && copy.is_none())) {
    const Tensor own = allocate_tensor(type_of(tensor));
    copy_elements(std::exchange(tensor, own), own.dtype(), elements_of(own).data, nowhere);
  }
  options["copy"] = nb::none();
  return nb::cast(share<nb::array_api>(tensor)).attr("__dlpack__")(**options);
}

nb::object to_lists(const Tensor& x, size_t axis, const std::byte* data) {
  if (axis == x.shape().size()) {
    return std::visit([](auto value) { return nb::cast(value); }, load_element(data, x.dtype()));
  }
  const int64_t step = elements_of(x).strides[axis] * static_cast<int64_t>(itemsize(x.dtype()));
  nb::list parts;
  for (int64_t i = 0; i < hint(x.shape()[axis]); ++i)
    parts.append(to_lists(x, axis + 1, data + i * step));
  return parts;
}

nb::typed<nb::object, double> to_item(const Tensor& tensor) {
  tensor.item<double>(nowhere);  // It raises unless there is one element.
  return to_lists(tensor, tensor.shape().size(), elements_of(tensor).data);
}

}  // namespace

void bind_exchange(nb::module_& module, TensorClasses& classes) {
  module.def("tensor", &make_tensor, "data"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "A copy of a number, nested lists or an array. An array keeps its dtype, and Python's "
             "floats give float32.");
  const auto from_dlpack = [](nb::handle array) {
    const OpScope op("from_dlpack", nowhere);
    return borrow_array(array);
  };
  module.def("from_dlpack", from_dlpack, "array"_a,
             "A tensor over another library's array, with no copy.");
  const auto from_blob = [](uintptr_t address, const Shape& shape, DType dtype,
                            std::vector<int64_t> strides, nb::handle owner) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers.
    return borrow(reinterpret_cast<const void*>(address), dtype, shape,
                  {std::move(strides), python::share(owner)}, nowhere);
  };
  module.def("from_blob", from_blob, "address"_a, "shape"_a, nb::kw_only(), "dtype"_a = float32,
             "strides"_a = nb::tuple(), "owner"_a = nb::none(),
             "A tensor over the memory at an address, with no copy. It keeps the owner alive. "
             "Strides count elements.");

  using Self = const AnyOperand&;
  classes.def("item", [](Self x) { return to_item(real_tensor("item", x)); }, "The only element.");
  const auto tolist = [](Self x) {
    const Tensor tensor = real_tensor("tolist", x);
    return AnyObject(to_lists(tensor, 0, elements_of(tensor).data));
  };
  classes.def("tolist", tolist, "The elements as nested lists.");
  classes.def(
      "numpy", [](Self x) { return to_numpy(real_tensor("numpy", x)); },
      "A read-only NumPy array that shares the memory.");
  classes.def("__array__", [](Self x, const nb::args& args, const nb::kwargs& options) {
    const Tensor tensor = implicitly_read("numpy", x, "converting it to a NumPy array");
    return nb::module_::import_("numpy").attr("asarray")(to_numpy(tensor), *args, **options);
  });
  classes.def("__dlpack__", &to_dlpack);
  classes.def("__dlpack_device__", [](Self) { return std::pair(nb::device::cpu::value, 0); });
  classes.def("__bool__", bound(+[](const Operand& x) { return static_cast<bool>(x.tensor()); }));
  classes.def("__float__", [](Self x) {
    return nb::float_(nb::handle(to_item(implicitly_read("item", x, "converting it to a float"))));
  });
  // An integer has no slope, so this conversion cuts no gradient.
  classes.def("__int__",
              [](Self x) { return nb::int_(nb::handle(to_item(real_tensor("item", x)))); });
  // Otherwise an array on the left of an operator would read the tensor, and cut its gradient.
  classes.tensor.attr("__array_ufunc__") = nb::none();
  classes.variable.attr("__array_ufunc__") = nb::none();
}

}  // namespace gradfuse::python
