#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "codegen/llvm/machine_code.h"

namespace gradfuse::detail::codegen {

struct LoadedFunctions {
  std::vector<std::shared_ptr<const MachineCode>> code;
  /// How many were in no cache.
  int64_t compiled = 0;
};

/// Machine code for each function: from memory, from the disk, or else compiled, in parallel.
LoadedFunctions load_functions(std::span<const loop::Function* const> functions);

/// A note is a small record that the disk cache keeps beside the kernels, such as the choices that
/// `autotune` found fastest. It is found again only by the same build for the same processor.
std::optional<std::string> find_note(const std::string& key);
void store_note(const std::string& key, std::string_view note);

}  // namespace gradfuse::detail::codegen
