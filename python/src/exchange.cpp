#include "exchange.h"

#include <nanobind/stl/complex.h>

#include <algorithm>

#include "core/diagnostics.h"
#include "core/gpu/placement.h"
#include "core/number.h"
#include "core/tensor_state.h"

namespace gradfuse::python {
namespace {

/// Whether it holds only lists, tuples and numbers.
bool collect_numbers(nb::handle data, size_t depth, Shape& shape,
                     std::vector<detail::Number>& numbers) {
  const bool nested = PyList_Check(data.ptr()) || PyTuple_Check(data.ptr());
  const std::optional<detail::Number> number = nested ? std::nullopt : to_number(specialized(data));
  if (!nested && !number) {
    if (const std::optional<Tensor> own = tensor_of(data))
      refuse_differentiated(*own, "a copy of a list, unlike stack,");
    return false;
  }
  if (nested ? depth >= shape.size() && !numbers.empty() : depth != shape.size()) {
    detail::fail<ShapeError>("the lists must nest equally deep, but differ at axis {}", depth);
  }
  if (number) {
    numbers.push_back(*number);
    return true;
  }
  detail::note_length(shape, depth, nb::len(data), nowhere);
  detail::check_shape(shape);
  for (const nb::handle part : data) {
    if (!collect_numbers(part, depth + 1, shape, numbers)) return false;
  }
  return true;
}

std::optional<Tensor> from_lists(nb::handle data, std::optional<DType> dtype) {
  Shape shape;
  std::vector<detail::Number> numbers;
  if (!collect_numbers(data, 0, shape, numbers)) return std::nullopt;
  const auto highest = std::ranges::max_element(numbers, {}, &detail::Number::index);
  Tensor result = detail::allocate_tensor(
      {dtype.value_or(numbers.empty() ? get_default_dtype() : detail::default_dtype(*highest)),
       shape});
  auto next = numbers.begin();
  detail::for_each_element(result, [&](std::byte* element) {
    if (!detail::fits(*next, result.dtype())) {
      detail::fail<DTypeError>("the values must fit in {}, but got {}", result.dtype(),
                               detail::spell_number(*next));
    }
    detail::store_element(element, result.dtype(), *next++);
  });
  return result;
}

/// A view of an array if there can be one, and else a tensor of its own.
Tensor view_or_copy(nb::handle data, std::optional<DType> dtype) {
  if (const std::optional<Tensor> own = tensor_of(data)) {
    // A capture cannot know whether its calls will be differentiated. The copy is therefore not
    // detached, so that such a call gets the right gradient.
    refuse_differentiated(*own, "a copy");
    return *own;
  }
  if (AnyOperand symbolic; !to_number(data) && nb::try_cast(data, symbolic))
    return released([&] { return full({}, symbolic, {dtype}); });
  std::optional<Tensor> found;
  if (const nb::object flags = nb::getattr(data, "flags", nb::none()); !flags.is_none()) {
    // NumPy's arrays may be unaligned, which DLPack would not say, and its scalars keep a dtype.
    if (nb::getattr(flags, "aligned", nb::none()).is(Py_True)) found = try_to_borrow(data);
  } else {
    found = nb::hasattr(data, "__dlpack__") ? try_to_borrow(data) : from_lists(data, dtype);
  }
  if (!found)
    found = try_to_borrow(nb::module_::import_("gradfuse._numpy").attr("plain_array")(data, dtype));
  if (!found) detail::fail("internal error: a {} gave no plain array", nb::inst_name(data).c_str());
  return *found;
}

/// Giving a tracer its values may run kernels, so this is done without the GIL.
Tensor real_tensor(const char* operation, const AnyOperand& x) {
  return released([&] {
    const detail::OpScope op(operation, nowhere);
    Tensor tensor = Operand(x).tensor();
    detail::elements_on_device(tensor);
    detail::note_value_read(tensor);
    return tensor;
  });
}

nb::object to_lists(const Tensor& x, size_t axis, const std::byte* data) {
  if (axis == x.shape().size()) {
    if (is_complex(x.dtype())) return nb::cast(detail::load_complex(data, x.dtype()));
    return std::visit([](auto value) { return nb::cast(value); },
                      detail::load_element(data, x.dtype()));
  }
  const int64_t step =
      detail::elements_of(x).strides[axis] * static_cast<int64_t>(itemsize(x.dtype()));
  nb::list parts;
  for (int64_t i = 0; i < detail::hint(x.shape()[axis]); ++i)
    parts.append(to_lists(x, axis + 1, data + i * step));
  return parts;
}

Tensor readable(const Tensor& tensor) {
  return tensor.device().is_cuda() ? released([&] { return detail::on_host(tensor); }) : tensor;
}

nb::typed<nb::object, double> to_item(const Tensor& given) {
  const Tensor tensor = readable(given);
  tensor.item<std::complex<double>>(nowhere);  // It raises unless there is one element.
  return to_lists(tensor, tensor.shape().size(), detail::elements_of(tensor).data);
}

}  // namespace

std::optional<Tensor> tensor_of(nb::handle object) {
  if (!nb::isinstance<Tensor>(object) && !nb::isinstance<Variable>(object)) return std::nullopt;
  return Operand(nb::cast<AnyOperand>(object)).tensor();
}

Tensor make_tensor(nb::handle data, std::optional<DType> dtype) {
  const detail::OpScope op("tensor", nowhere);
  Tensor source = view_or_copy(data, dtype);
  const bool is_own = nb::isinstance<Tensor>(data) || nb::isinstance<Variable>(data);
  if (!is_own && !detail::is_borrowed(source)) return source;
  // With nothing to convert, the copy is a real tensor also under capture.
  if (!is_own && dtype.value_or(source.dtype()) == source.dtype())
    return released([&] { return detail::retained(source); });
  return released([&] { return detail::retained(source.to(dtype.value_or(source.dtype()))); });
}

Tensor implicitly_read(const char* operation, const AnyOperand& x, const char* conversion) {
  // Only a real tensor shows whether a tape outside its capture follows it.
  Tensor tensor = real_tensor(operation, x);
  refuse_differentiated(tensor, conversion);
  return tensor;
}

void bind_exchange(nb::module_& module, TensorClasses& classes) {
  const auto on_device = [](nb::handle data, std::optional<DType> dtype, OptionalDevice device) {
    const Tensor made = make_tensor(data, dtype);
    return device ? released([&] { return made.to(device->operator Device(), nowhere); }) : made;
  };
  module.def("tensor", on_device, "data"_a, nb::kw_only(), "dtype"_a = nb::none(),
             "device"_a = nb::none(),
             "A copy of a number, of nested lists, or of whatever np.asarray takes. An array keeps "
             "its dtype, and Python's floats give the default dtype.");
  module.def("_view_or_copy", [](nb::handle data) { return view_or_copy(data, std::nullopt); });
  const auto from_blob = [](uintptr_t address, const Shape& shape, DType dtype,
                            std::vector<int64_t> strides, nb::handle owner) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has no pointers.
    return detail::borrow(reinterpret_cast<const void*>(address), dtype, shape,
                          {std::move(strides), python::share(owner)}, nowhere);
  };
  module.def("from_blob", from_blob, "address"_a, "shape"_a, nb::kw_only(), "dtype"_a = float32,
             "strides"_a = nb::tuple(), "owner"_a = nb::none(),
             "A tensor over the memory at an address, with no copy. It keeps the owner alive. "
             "Strides count elements.");

  using Self = const AnyOperand&;
  classes.def("item", [](Self x) { return to_item(real_tensor("item", x)); }, "The only element.");
  const auto tolist = [](Self x) {
    const Tensor tensor = readable(real_tensor("tolist", x));
    return AnyObject(to_lists(tensor, 0, detail::elements_of(tensor).data));
  };
  classes.def("tolist", tolist, "The elements as nested lists.");
  classes.def(
      "numpy", [](Self x) { return AnyObject(to_numpy(real_tensor("numpy", x))); },
      "A read-only NumPy array that shares the memory.");
  classes.def("__bool__", bound(+[](const Operand& x) { return static_cast<bool>(x.tensor()); }));
  classes.def("__float__", [](Self x) {
    return nb::float_(nb::handle(to_item(implicitly_read("item", x, "converting it to a float"))));
  });
  classes.def("__complex__", [](Self x) {
    return implicitly_read("item", x, "converting it to a complex")
        .item<std::complex<double>>(nowhere);
  });
  // An integer has no slope, so this conversion cuts no gradient.
  classes.def("__int__",
              [](Self x) { return nb::int_(nb::handle(to_item(real_tensor("item", x)))); });
  classes.def("__format__", [](nb::handle self, const nb::str& format) {
    const nb::object shown = nb::len(format) == 0 ? nb::str(self) : self.attr("item")();
    return nb::str(shown.attr("__format__")(format));
  });
}

}  // namespace gradfuse::python
