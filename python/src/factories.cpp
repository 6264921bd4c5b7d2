#include "bindings.h"

namespace gradfuse::python {
namespace {

using In = const Operand&;
using Type = std::optional<DType>;

void bind_random(nb::module_& module) {
  nb::class_<Generator>(module, "Generator",
                        "A source of random numbers: a seed and a count of draws.")
      .def(nb::init<uint64_t>(), "seed"_a = 0)
      .def("manual_seed", &Generator::manual_seed, "seed"_a, "Starts again from the seed.")
      .def("initial_seed", &Generator::initial_seed, "The last seed.");
  module.def(
      "default_generator", [] { return default_generator(); },
      "The generator that serves when none is given.");
  module.def("manual_seed", &manual_seed, "seed"_a, "Seeds the default generator.");
  module.def("rand",
             bound(+[](const Shape& size, Type dtype, const std::optional<Generator>& generator) {
               return rand(size, {dtype, generator}, nowhere);
             }),
             "size"_a, nb::kw_only(), "dtype"_a = nb::none(), "generator"_a = nb::none(),
             "Uniform numbers in [0, 1).");
}

}  // namespace

void bind_factories(nb::module_& module) {
  const auto def = [&](const char* name, auto function, const char* doc, const auto&... required) {
    module.def(name, bound(+function), required..., nb::kw_only(), "dtype"_a = nb::none(), doc);
  };
  def(
      "zeros", [](const Shape& size, Type dtype) { return zeros(size, {dtype}, nowhere); },
      "A tensor of zeros.", "size"_a);
  def(
      "ones", [](const Shape& size, Type dtype) { return ones(size, {dtype}, nowhere); },
      "A tensor of ones.", "size"_a);
  def(
      "full", [](const Shape& size, In value, Type dtype) { return full(size, value, {dtype}); },
      "A tensor of one value.", "size"_a, "fill_value"_a);
  def(
      "zeros_like", [](In x, Type dtype) { return zeros_like(x, {dtype}); },
      "Zeros of the input's shape.", "input"_a);
  def(
      "ones_like", [](In x, Type dtype) { return ones_like(x, {dtype}); },
      "Ones of the input's shape.", "input"_a);
  def(
      "full_like", [](In x, In value, Type dtype) { return full_like(x, value, {dtype}); },
      "One value in the input's shape.", "input"_a, "fill_value"_a);
  def(
      "arange", [](In end, Type dtype) { return arange(end, {dtype}); },
      "The numbers from 0 up to but not including the end.", "end"_a);
  def(
      "arange",
      [](In start, In end, In step, Type dtype) { return arange(start, end, step, {dtype}); },
      "The numbers from the start up to but not including the end.", "start"_a, "end"_a,
      "step"_a = 1);
  bind_random(module);
}

}  // namespace gradfuse::python
