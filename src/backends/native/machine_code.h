#pragma once

#include <string>
#include <string_view>

#include "backends/native/loop_ir.h"
#include "backends/native/target.h"

/// All that the rest of the backend asks of LLVM.
namespace gradfuse::detail::native {

enum class Form : uint8_t { Object, Assembly };

/// An object file that defines `function` under `name`, and needs no other symbol, or its text.
std::string compile_object(const loop::Function& function, const std::string& name,
                           const Target& target, Form form = Form::Object);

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

}  // namespace gradfuse::detail::native
