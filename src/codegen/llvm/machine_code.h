#pragma once

#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "codegen/loop/loop_ir.h"
#include "codegen/target.h"

// Marks a function that calls generated code. Clang's function sanitizer reads a type tag just
// before each callee, and generated code has none.
#ifdef __clang__
#define GRADFUSE_CALLS_GENERATED_CODE __attribute__((no_sanitize("function")))
#else
#define GRADFUSE_CALLS_GENERATED_CODE
#endif

/// All that the rest of the backend asks of LLVM.
namespace gradfuse::detail::codegen {

enum class Form : uint8_t { Object, Assembly };

/// A function, or read-only bytes. It must outlive the call that takes it.
struct Definition {
  std::variant<const loop::Function*, std::string_view> content;
  /// Empty if only its own object uses it.
  std::string name = {};
};

/// Compiles the definitions to an object file, or to assembly text. The only outside symbols that
/// the result needs are the C library's.
std::string compile_object(std::span<const Definition> definitions, const Target& target,
                           Form form = Form::Object);

/// A function in executable memory, which is freed with the last handle of its name.
class MachineCode {
 public:
  /// Objects of one name must have the same code.
  MachineCode(std::string name, std::string_view object);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode();

  void* address() const { return address_; }

 private:
  std::string name_;
  void* address_;
};

/// The size of all the objects that are loaded.
int64_t loaded_code_bytes();

}  // namespace gradfuse::detail::codegen
