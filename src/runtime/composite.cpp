#include "runtime/composite.h"

#include "runtime/apply.h"
#include "runtime/capture.h"
#include "runtime/size_classes.h"

namespace gradfuse::detail {
namespace {

template <class Body>
Tensors run_fused(const char* name, Body body, std::initializer_list<Tensor> inputs,
                  Settings settings, const Shape& window) {
  SizeClasses classes(reinterpret_cast<intptr_t>(body));
  classes.fix(window);
  classes.add_setting(std::ssize(settings));
  for (const int64_t setting : settings) classes.add_setting(setting);
  for (const Tensor& input : inputs) classes.add_type(type_of(input));

  const RegionPointer region = classes.find_or_make([&](const SizeClasses::Symbols& symbols) {
    const OpScope op(name, Place());
    Capture capture({.name = name});
    Tensors stand_ins;
    for (const Tensor& input : inputs)
      stand_ins.push_back(capture.add_input(symbols(type_of(input))));
    const Tensors results{body(stand_ins, settings)};
    return capture.finish_closed(results, symbols.all, eager_backend());
  });
  return call(region, inputs, Shape(classes.values().begin(), classes.values().end()));
}

}  // namespace

Tensor composite(const char* name, CompositeBody body, std::initializer_list<Tensor> inputs,
                 Settings settings, const Shape& window) {
  return current_capture() ? body(inputs, settings)
                           : run_fused(name, body, inputs, settings, window)[0];
}

Tensors composite_of_several(const char* name, Tensors (*body)(Inputs, Settings),
                             std::initializer_list<Tensor> inputs, Settings settings) {
  return current_capture() ? body(inputs, settings) : run_fused(name, body, inputs, settings, {});
}

}  // namespace gradfuse::detail
