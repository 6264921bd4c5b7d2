#pragma once

#include <array>
#include <string>

#include "codegen/loop/loop_ir.h"
#include "core/diagnostics.h"

namespace gradfuse::detail::gpu {

namespace loop = codegen::loop;

/// A register of PTX. Integers of 8 and 16 bits lie in the low part of 32, whose rest is undefined.
struct Register {
  std::string name;
  loop::Scalar scalar = loop::Scalar::I64;
};

inline const std::string& to_string(const Register& value) { return value.name; }

/// Writes the body of one PTX function. It has what concerns a single instruction on registers.
class PtxWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    text_ += fmt::format("  {};\n", fmt::format(fmt::runtime(fmt::string_view(format)), args...));
  }
  std::string new_label() { return fmt::format("L{}", labels_++); }
  void place(const std::string& label) { text_ += label + ":\n"; }

  Register fresh(loop::Scalar scalar);
  void move(const Register& to, const Register& from);
  Register copy(const Register& from);
  /// `bits` are those of a double, for a float.
  Register constant(loop::Scalar scalar, int64_t bits);
  Register convert(const Register& from, loop::Scalar to, bool with_sign);
  Register bitcast(const Register& from, loop::Scalar to);
  /// From `Add` to `Select`.
  Register compute(loop::Opcode opcode, std::span<const Register> in);
  Register exchange(const Register& value, const Register& lane);

  /// The declarations of the registers, and then the instructions.
  std::string finish() const;

 private:
  Register emit(const std::string& name, loop::Scalar result, std::span<const Register> in);
  Register of_predicates(loop::Opcode opcode, std::span<const Register> in);

  std::string text_;
  int labels_ = 0;
  /// Of predicates, and of registers with 16, 32 and 64 bits.
  std::array<int, 4> counts_ = {};
};

/// Such as `f32` or `s64`. `kind` is the letter for an integer: `s`, `u` or `b`.
std::string ptx_type(loop::Scalar scalar, char kind = 's');

}  // namespace gradfuse::detail::gpu
