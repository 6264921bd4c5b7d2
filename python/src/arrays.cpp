// The protocols by which other libraries share arrays: DLPack, and NumPy's own.

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <algorithm>

#include "core/dlpack.h"
#include "core/tensor_state.h"
#include "exchange.h"

namespace gradfuse::python {
namespace {

constexpr std::pair<int, int> cpu_device = {nb::device::cpu::value, 0};

template <class Framework>
auto shared_array(const Tensor& tensor) {
  const detail::Elements& elements = detail::elements_of(tensor);
  std::vector<size_t> shape;
  for (const Dim& size : tensor.shape()) shape.push_back(static_cast<size_t>(size));
  const nb::dlpack::dtype dtype{detail::info(tensor.dtype()).dlpack,
                                static_cast<uint8_t>(8 * itemsize(tensor.dtype())), 1};
  return nb::ndarray<Framework, nb::ro>(elements.data, shape.size(), shape.data(), nb::cast(tensor),
                                        elements.strides.data(), dtype, cpu_device.first);
}

/// Says that the consumer has a copy of its own, to which it may write.
void flag_as_copy(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  constexpr uint64_t is_copied = 2;
  /// The start of a `DLManagedTensorVersioned`.
  struct Versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
  };
  if (PyCapsule_IsValid(capsule.ptr(), name) != 0)
    static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), name))->flags = is_copied;
}

nb::object to_dlpack(const AnyOperand& x, nb::handle stream, nb::handle max_version,
                     std::optional<std::pair<int, int>> device, std::optional<bool> copy) {
  if (!stream.is_none()) throw nb::value_error("__dlpack__: the CPU has no stream, but got one");
  if (device.value_or(cpu_device) != cpu_device)
    throw nb::buffer_error("__dlpack__: a tensor can be exported only to the CPU");
  Tensor tensor = implicitly_read("__dlpack__", x, "DLPack");
  // PyTorch has no negative strides.
  const bool copies = copy.value_or(std::ranges::any_of(detail::elements_of(tensor).strides,
                                                        [](int64_t stride) { return stride < 0; }));
  if (copies) tensor = detail::own_copy(tensor);
  nb::object capsule = nb::cast(shared_array<nb::array_api>(tensor))
                           .attr("__dlpack__")("max_version"_a = max_version);
  if (copies) flag_as_copy(capsule);
  return capsule;
}

/// The array itself, or else a copy on the CPU that its library makes.
nb::object on_host(nb::handle array, std::optional<bool> copy) {
  if (!nb::hasattr(array, "__dlpack_device__") ||
      detail::is_host_memory(nb::cast<int>(nb::int_(array.attr("__dlpack_device__")()[0]))))
    return nb::borrow(array);
  return array.attr("__dlpack__")("max_version"_a = std::pair(1, 0), "dl_device"_a = cpu_device,
                                  "copy"_a = copy);
}

Tensor from_dlpack(nb::handle array, nb::handle device, std::optional<bool> copy) {
  const detail::OpScope op("from_dlpack", nowhere);
  if (!device.is_none() && !nb::str(device).equal(nb::str("cpu")))
    detail::fail("the device must be None or \"cpu\", but got {}", nb::repr(device).c_str());
  if (const std::optional<Tensor> own = tensor_of(array)) refuse_differentiated(*own, "DLPack");
  const std::optional<Tensor> view =
      try_to_borrow(device.is_none() ? nb::borrow(array) : on_host(array, copy));
  if (view) return copy.value_or(false) ? detail::own_copy(*view) : *view;
  detail::fail<DTypeError>(
      "needs an array on the CPU, in native byte order and of a dtype that gradfuse has, but got a "
      "{} of {}",
      nb::inst_name(array).c_str(),
      nb::str(nb::getattr(array, "dtype", nb::str("no dtype"))).c_str());
}

nb::object as_array(const AnyOperand& x, nb::handle dtype, std::optional<bool> copy) {
  Tensor tensor = implicitly_read("numpy", x, "converting it to a NumPy array");
  if (tensor.dtype() == bfloat16 && !dtype.is_none()) {
    if (!copy.value_or(true)) throw nb::value_error("NumPy has no bfloat16, so it needs a copy");
    tensor = released([&] { return tensor.to(float32, nowhere); });
  }
  return nb::module_::import_("numpy").attr("asarray")(to_numpy(tensor), dtype, "copy"_a = copy);
}

/// Binds a method that `_numpy.py` has.
void bind_from_python(TensorClasses& classes, const char* method, const char* function) {
  classes.def(method, [function](nb::handle self, const nb::args& args, const nb::kwargs& options) {
    return nb::module_::import_("gradfuse._numpy").attr(function)(self, *args, **options);
  });
}

}  // namespace

std::optional<Tensor> try_to_borrow(nb::handle source) {
  const auto array = std::make_shared<nb::ndarray<nb::ro>>();
  if (!nb::try_cast(source, *array, /*convert=*/false) || !array->is_valid() ||
      !detail::is_host_memory(array->device_type()))
    return std::nullopt;
  const auto [code, bits, lanes] = array->dtype();
  const std::optional<DType> dtype = detail::dtype_of_dlpack(code, bits, lanes);
  if (!dtype) return std::nullopt;
  const size_t rank = array->ndim();
  return detail::borrow(array->data(), *dtype, Shape(array->shape_ptr(), array->shape_ptr() + rank),
                        {{array->stride_ptr(), array->stride_ptr() + rank}, array}, nowhere);
}

nb::object to_numpy(const Tensor& tensor) {
  if (tensor.dtype() == bfloat16)
    detail::fail<DTypeError>("numpy: NumPy has no bfloat16. Convert it first, with to(float32)");
  return nb::cast(shared_array<nb::numpy>(tensor));
}

void bind_arrays(nb::module_& module, TensorClasses& classes) {
  const auto optional = [](const char* name) { return nb::arg(name) = nb::none(); };
  module.def("from_dlpack", &from_dlpack, "array"_a, nb::kw_only(), optional("device"),
             optional("copy"),
             "A tensor over another library's array, with no copy unless it is asked for. With the "
             "device \"cpu\", that library moves an array that is elsewhere.");
  classes.def("__dlpack__", &to_dlpack, nb::kw_only(), optional("stream"), optional("max_version"),
              optional("dl_device"), optional("copy"));
  classes.def("__dlpack_device__", [](const AnyOperand&) { return cpu_device; });
  const auto standard = [](const AnyOperand&, const std::optional<std::string>& version) {
    const nb::module_ names = nb::module_::import_("gradfuse.array_api");
    if (version > nb::cast<std::string>(names.attr("__array_api_version__")))
      throw nb::value_error(fmt::format("the array API of {} is too new", *version).c_str());
    return AnyObject(names);
  };
  classes.def("__array_namespace__", standard, nb::kw_only(), optional("api_version"));
  classes.def_property("device", [](const AnyOperand&) { return "cpu"; });
  classes.def("to_device", [](nb::handle self, nb::handle device) {
    return AnyObject(
        nb::module_::import_("gradfuse.array_api._shared").attr("on_device")(self, device));
  });
  classes.def("__array__", &as_array, optional("dtype"), optional("copy"));
  bind_from_python(classes, "__array_ufunc__", "apply_ufunc");
  bind_from_python(classes, "__array_function__", "apply_function");
}

}  // namespace gradfuse::python
