#include "ops/binder.h"

namespace gradfuse::python {
namespace {

using Type = std::optional<DType>;
using Source = const std::optional<Generator>&;

auto device_keyword() { return "device"_a = nb::none(); }

/// Binds a factory that takes its sizes as a list or one by one, and then only keywords.
template <class... Options>
void bind_sized(nb::module_& module, const char* name, Tensor (*make)(const Shape&, Options...),
                const auto&... keywords) {
  module.def(name, bound(make), "size"_a, nb::kw_only(), keywords..., doc_of(name));
  module.def(
      name,
      [make](const nb::args& sizes, Options... options) {
        Shape shape;
        if (sizes.empty() || !nb::try_cast(sizes, shape)) throw nb::next_overload();
        return bound(make)(shape, options...);
      },
      "size"_a, keywords..., doc_of(name));
}

void bind_random(const Binder& def) {
  nb::module_& module = def.module;
  nb::class_<Generator>(module, "Generator",
                        "A source of random numbers: a seed and a count of draws.")
      .def(nb::init<uint64_t>(), "seed"_a = 0)
      .def("manual_seed", &Generator::manual_seed, "seed"_a, "Starts again from the seed.")
      .def("initial_seed", &Generator::initial_seed, "The last seed.")
      .def("get_state", &Generator::get_state, "The seed and the count of draws, as a tensor.")
      .def(
          "set_state", [](const Generator& self, const Tensor& state) { self.set_state(state); },
          "state"_a, "Goes on from what get_state gave.");
  module.def(
      "default_generator", [] { return default_generator(); },
      "The generator that serves when none is given.");
  module.def("manual_seed", &manual_seed, "seed"_a, "Seeds the default generator.");

  const auto dtype = "dtype"_a = nb::none();
  const auto generator = "generator"_a = nb::none();
  bind_sized(
      module, "rand",
      +[](const Shape& size, Type type, Source source, OptionalDevice device) {
        return rand(size, {type, source, to_device(device)}, nowhere);
      },
      dtype, generator, device_keyword());
  bind_sized(
      module, "randn",
      +[](const Shape& size, Type type, Source source, OptionalDevice device) {
        return randn(size, {type, source, to_device(device)}, nowhere);
      },
      dtype, generator, device_keyword());
  def.function(
      "randint",
      [](const Dim& low, const Dim& high, const Shape& size, Type type, Source source,
         OptionalDevice device) {
        return randint(low, high, size, {type, source, to_device(device)}, nowhere);
      },
      "low"_a, "high"_a, "size"_a, nb::kw_only(), dtype, generator, device_keyword());
  def.function(
      "randint",
      [](const Dim& high, const Shape& size, Type type, Source source, OptionalDevice device) {
        return randint(0, high, size, {type, source, to_device(device)}, nowhere);
      },
      "high"_a, "size"_a, nb::kw_only(), dtype, generator, device_keyword());
}

}  // namespace

void bind_factories(const Binder& def) {
  nb::module_& module = def.module;
  const auto with_dtype = [&](const char* name, auto function, const auto&... required) {
    module.def(name, bound(+function), required..., nb::kw_only(), "dtype"_a = nb::none(),
               device_keyword(), doc_of(name));
  };
  bind_sized(
      module, "zeros",
      +[](const Shape& size, Type dtype, OptionalDevice device) {
        return zeros(size, {dtype, to_device(device)}, nowhere);
      },
      "dtype"_a = nb::none(), device_keyword());
  bind_sized(
      module, "ones",
      +[](const Shape& size, Type dtype, OptionalDevice device) {
        return ones(size, {dtype, to_device(device)}, nowhere);
      },
      "dtype"_a = nb::none(), device_keyword());
  with_dtype(
      "full",
      [](const Shape& size, In value, Type dtype, OptionalDevice device) {
        return full(size, value, {dtype, to_device(device)});
      },
      "size"_a, "fill_value"_a);
  with_dtype(
      "arange",
      [](In end, Type dtype, OptionalDevice device) {
        return arange(end, {dtype, to_device(device)});
      },
      "end"_a);
  with_dtype(
      "arange",
      [](In start, In end, In step, Type dtype, OptionalDevice device) {
        return arange(start, end, step, {dtype, to_device(device)});
      },
      "start"_a, "end"_a, "step"_a = 1);
  with_dtype(
      "eye",
      [](const Dim& n, const std::optional<Dim>& m, Type dtype, OptionalDevice device) {
        return eye(n, m.value_or(n), {dtype, to_device(device)}, nowhere);
      },
      "n"_a, "m"_a = nb::none());
  bind_random(def);
}

}  // namespace gradfuse::python
