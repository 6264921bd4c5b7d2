#include "runtime/dispatch/composite.h"

#include "runtime/capture/capture.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/size_classes.h"

namespace gradfuse::detail {
namespace {

template <class Body>
Tensors run_fused(const char* name, Body body, std::initializer_list<Tensor> inputs,
                  Settings settings, const Shape& window) {
  SizeClasses classes(reinterpret_cast<intptr_t>(body));
  classes.fix(window);
  classes.add_setting(static_cast<int64_t>(thread_state.default_dtype));
  classes.add_setting(std::ssize(settings));
  for (const int64_t setting : settings) classes.add_setting(setting);
  for (const Tensor& input : inputs) classes.add_type(type_of(input));

  const RegionPointer region = classes.find_or_make([&](const SizeClasses::Symbols& symbols) {
    const OpScope op(name, Place());
    Capture capture({.name = name});
    Tensors tracers;
    for (const Tensor& input : inputs)
      tracers.push_back(capture.add_input(symbols(type_of(input))));
    const Tensors results{body(tracers, settings)};
    return capture.finish_closed(results, symbols.all, eager_backend());
  });
  return call(region, inputs, Shape(classes.values().begin(), classes.values().end()));
}

/// Any number would do, since a call puts its own sizes in the symbols' places.
constexpr int64_t typical_size = 64;

RegionPointer make_region(const CompositeDefinition& definition,
                          std::span<const CompositeInput> inputs, size_t size_count,
                          Settings settings) {
  const AnonymousScope anonymous;
  Shape symbols;
  for (size_t i = 0; i < size_count; ++i) symbols.push_back(make_symbol(typical_size));
  Capture capture({.name = std::string(definition.name)});
  Tensors tracers;
  for (const auto& [value, sizes] : inputs) {
    TensorType type{value.dtype()};
    for (const int64_t size : sizes) type.shape.push_back(symbols[static_cast<size_t>(size)]);
    tracers.push_back(capture.add_input(type));
  }
  const auto body = [&](Inputs in) { return Tensors{definition.body(in, settings, symbols)}; };
  const auto with_rule = [&] {
    std::vector<TensorType> types = types_of(tracers);
    Control control{Control::Kind::CustomVjp, {capture_graph(types, body)}};
    types.push_back(output_types(control.bodies[0])[0]);
    control.bodies.push_back(capture_graph(types, [&](Inputs in) {
      return definition.gradients(in.first(inputs.size()), in.back());
    }));
    return call_control(std::move(control), tracers);
  };
  const NamedComposite named{definition.name, {settings.begin(), settings.end()}, inputs.size()};
  return capture.finish_closed(definition.gradients ? with_rule() : body(tracers), symbols,
                               eager_backend(), &named);
}

}  // namespace

Tensor named_composite(const CompositeDefinition& definition,
                       std::span<const CompositeInput> inputs, const Shape& sizes,
                       Settings settings) {
  SizeClasses key(reinterpret_cast<intptr_t>(&definition));
  for (const int64_t setting : settings) key.add_setting(setting);
  Tensors values;
  for (const auto& [value, axes] : inputs) {
    values.push_back(value);
    key.add_setting(static_cast<int64_t>(value.dtype()));
    key.add_setting(std::ssize(axes));
    for (const int64_t size : axes) key.add_setting(size);
  }
  const RegionPointer region = key.find_or_make([&](const SizeClasses::Symbols&) {
    return make_region(definition, inputs, sizes.size(), settings);
  });
  return call(region, values, sizes)[0];
}

Tensor composite(const char* name, CompositeBody body, std::initializer_list<Tensor> inputs,
                 Settings settings, const Shape& window) {
  return current_capture() ? body(inputs, settings)
                           : run_fused(name, body, inputs, settings, window)[0];
}

Tensors composite_of_several(const char* name, Tensors (*body)(Inputs, Settings),
                             std::initializer_list<Tensor> inputs, Settings settings,
                             const Shape& window) {
  return current_capture() ? body(inputs, settings)
                           : run_fused(name, body, inputs, settings, window);
}

}  // namespace gradfuse::detail
