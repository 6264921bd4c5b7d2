#include "runtime/composite.h"

#include "runtime/apply.h"
#include "runtime/capture.h"
#include "runtime/size_classes.h"

namespace gradfuse::detail {

Tensor composite(const char* name, CompositeBody body, std::initializer_list<Tensor> inputs,
                 Settings settings, const Shape& window) {
  if (current_capture()) return body(inputs, settings);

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
    const Tensor result = body(stand_ins, settings);
    return capture.finish_closed({&result, 1}, symbols.all, eager_backend());
  });
  return call(region, inputs, Shape(classes.values().begin(), classes.values().end()))[0];
}

}  // namespace gradfuse::detail
