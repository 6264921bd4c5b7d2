#include "ops/binder.h"

namespace gradfuse::python {
namespace {

using Type = std::optional<DType>;
using Source = const std::optional<Generator>&;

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
      +[](const Shape& size, Type type, Source source) {
        return rand(size, {type, source}, nowhere);
      },
      dtype, generator);
  bind_sized(
      module, "randn",
      +[](const Shape& size, Type type, Source source) {
        return randn(size, {type, source}, nowhere);
      },
      dtype, generator);
  def.function(
      "randint",
      [](const Dim& low, const Dim& high, const Shape& size, Type type, Source source) {
        return randint(low, high, size, {type, source}, nowhere);
      },
      "low"_a, "high"_a, "size"_a, nb::kw_only(), dtype, generator);
  def.function(
      "randint",
      [](const Dim& high, const Shape& size, Type type, Source source) {
        return randint(0, high, size, {type, source}, nowhere);
      },
      "high"_a, "size"_a, nb::kw_only(), dtype, generator);
}

}  // namespace

void bind_factories(const Binder& def) {
  nb::module_& module = def.module;
  const auto with_dtype = [&](const char* name, auto function, const auto&... required) {
    module.def(name, bound(+function), required..., nb::kw_only(), "dtype"_a = nb::none(),
               doc_of(name));
  };
  bind_sized(
      module, "zeros", +[](const Shape& size, Type dtype) { return zeros(size, {dtype}, nowhere); },
      "dtype"_a = nb::none());
  bind_sized(
      module, "ones", +[](const Shape& size, Type dtype) { return ones(size, {dtype}, nowhere); },
      "dtype"_a = nb::none());
  with_dtype(
      "full", [](const Shape& size, In value, Type dtype) { return full(size, value, {dtype}); },
      "size"_a, "fill_value"_a);
  with_dtype("arange", [](In end, Type dtype) { return arange(end, {dtype}); }, "end"_a);
  with_dtype(
      "arange",
      [](In start, In end, In step, Type dtype) { return arange(start, end, step, {dtype}); },
      "start"_a, "end"_a, "step"_a = 1);
  with_dtype(
      "eye",
      [](const Dim& n, const std::optional<Dim>& m, Type dtype) {
        return eye(n, m.value_or(n), {dtype}, nowhere);
      },
      "n"_a, "m"_a = nb::none());
  bind_random(def);
}

}  // namespace gradfuse::python
