#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace gradfuse::detail::codegen {

struct CFunction {
  const char* name;
  uintptr_t address;
};

/// All that generated code calls outside itself, in the order of `loop::LibraryFunction`.
inline std::array<CFunction, 4> c_library() {
  const auto unary = [](double (*function)(double)) {
    return reinterpret_cast<uintptr_t>(function);
  };
  const auto binary = [](double (*function)(double, double)) {
    return reinterpret_cast<uintptr_t>(function);
  };
  return {{{"sin", unary(std::sin)},
           {"cos", unary(std::cos)},
           {"tan", unary(std::tan)},
           {"fmod", binary(std::fmod)}}};
}

}  // namespace gradfuse::detail::codegen
