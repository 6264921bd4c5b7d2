#include "ops/binder.h"

namespace gradfuse::python {

void bind_operators(const Binder& def) {
  for (const auto& [name, operation] : {std::pair<const char*, Binary>("add", add),
                                        {"sub", sub},
                                        {"mul", mul},
                                        {"truediv", div},
                                        {"floordiv", floor_divide},
                                        {"mod", remainder},
                                        {"pow", pow},
                                        {"and", bitwise_and},
                                        {"or", bitwise_or},
                                        {"xor", bitwise_xor},
                                        {"lshift", bitwise_left_shift},
                                        {"rshift", bitwise_right_shift},
                                        {"matmul", matmul}}) {
    def.symbol(name, operation);
  }
  for (const auto& [name, operation] : {std::pair<const char*, Binary>("eq", eq),
                                        {"ne", ne},
                                        {"lt", lt},
                                        {"le", le},
                                        {"gt", gt},
                                        {"ge", ge}}) {
    def.symbol(name, operation, /*reflects=*/false);
  }
  for (const char* name : {"__eq__", "__ne__"}) {
    // Python would otherwise compare identities, and give a plain `False`.
    const auto refuse = [](const AnyOperand&, nb::handle other) -> Tensor {
      if (!PyList_Check(other.ptr()) && !PyTuple_Check(other.ptr())) throw nb::next_overload();
      detail::fail<DTypeError>("a tensor is not compared with a {}. Convert that with tensor()",
                               nb::inst_name(other).c_str());
    };
    def.classes.def(name, refuse, nb::is_operator());
  }
  def.classes.def("__neg__", bound(neg));
  def.classes.def("__abs__", bound(abs));
  def.classes.def("__invert__", bound(bitwise_not));
  def.classes.def("to", bound(+[](In x, DType dtype) { return x.tensor().to(dtype, nowhere); }),
                  "dtype"_a, doc_of("to"));
  def.classes.def("to", bound(+[](In x, const AnyDevice& device, std::optional<DType> dtype) {
                    const Tensor moved = x.tensor().to(device.operator Device(), nowhere);
                    return dtype ? moved.to(*dtype, nowhere) : moved;
                  }),
                  "device"_a, "dtype"_a = nb::none(), "The values on a device.");
  def.classes.def("cpu", bound(+[](In x) { return x.tensor().to(Device(), nowhere); }),
                  "The values on the CPU.");
  def.classes.def("cuda",
                  bound(+[](In x, int index) { return x.tensor().to(cuda(index), nowhere); }),
                  "index"_a = 0, "The values on a GPU.");
}

}  // namespace gradfuse::python
