#pragma once

#include <array>
#include <bit>

#include "codegen/loop/loop_values.h"

/// A routine is a function that many kernels share. Its arguments are a struct of values: first the
/// pointers, and then the integers.
namespace gradfuse::detail::cpu {

inline constexpr int cache_line_bytes = 64;

template <class Arguments>
using AsArray = std::array<codegen::loop::Value, sizeof(Arguments) / sizeof(codegen::loop::Value)>;

template <class Arguments>
codegen::loop::Function make_routine(
    size_t pointers, FunctionRef<void(codegen::loop::Builder&, const Arguments&)> body) {
  using namespace codegen::loop;
  AsArray<Arguments> values;
  std::vector<Scalar> parameters(pointers, Scalar::Pointer);
  parameters.resize(values.size(), Scalar::I64);
  Builder builder(parameters);
  for (size_t i = 0; i < values.size(); ++i) values[i] = builder.argument(i);
  body(builder, std::bit_cast<Arguments>(values));
  return builder.finish();
}

/// An argument that is left empty is 0.
template <class Arguments>
void call_routine(codegen::loop::Value routine, const Arguments& arguments) {
  codegen::loop::Values operands = {routine};
  for (const codegen::loop::Value& value : std::bit_cast<AsArray<Arguments>>(arguments))
    operands.push_back(value ? value : routine.builder->integer(0));
  routine.builder->emit(codegen::loop::Opcode::Call, {}, operands);
}

}  // namespace gradfuse::detail::cpu
