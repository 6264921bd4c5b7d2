#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings.h"
#include "core/diagnostics.h"

namespace gradfuse::python {

void bind_devices(nb::module_& module) {
  const auto name = [](Device self) { return to_string(self); };
  nb::class_<Device>(module, "Device", "Where a tensor is: the CPU, or an NVIDIA GPU.")
      .def(nb::init<std::string_view>(), "name"_a)
      .def_prop_ro("is_cuda", &Device::is_cuda, "Whether it is a GPU.")
      .def_prop_ro("index", &Device::index, "The number of a GPU, or -1 for the CPU.")
      .def("__eq__",
           [=](Device self, nb::handle other) {
             return (nb::isinstance<Device>(other) || nb::isinstance<nb::str>(other)) &&
                    name(self) == nb::str(other).c_str();
           })
      .def("__hash__", [=](Device self) { return nb::hash(nb::cast(name(self))); })
      .def("__str__", name)
      .def("__repr__", [](Device self) { return fmt::format("Device('{}')", self); })
      .def("__reduce__", [=](Device self) {
        return nb::make_tuple(nb::type<Device>(), nb::make_tuple(name(self)));
      });
  module.attr("cpu") = Device();
  module.def("cuda", &cuda, "index"_a = 0,
             "A GPU. It raises, and says why, if that cannot be used.");
  module.def("cuda_device_count", &cuda_device_count,
             "How many GPUs the driver has, or 0 if there is no usable driver.");
  module.def(
      "synchronize",
      [](const AnyDevice& device) { released([&] { synchronize(device.operator Device()); }); },
      "device"_a, "Waits until the device has done its work, as timing it needs.");
}

}  // namespace gradfuse::python
