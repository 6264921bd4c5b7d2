#pragma once

#include <llvm-c/Core.h>

#include <memory>
#include <string>
#include <type_traits>

namespace gradfuse::detail::codegen {

template <auto Dispose>
struct Disposer {
  void operator()(auto* handle) const { Dispose(handle); }
};

/// Owns an object of LLVM's C API.
template <class Ref, auto Dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<Dispose>>;

/// Copies and frees a string that LLVM allocated.
inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owned(message);
  return message ? message : "";
}

}  // namespace gradfuse::detail::codegen
