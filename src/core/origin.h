#pragma once

#include <cstdint>
#include <source_location>

namespace gradfuse::detail {

/// A line of the user's program, or none. The file's name is never freed.
struct Place {
  constexpr Place() = default;
  constexpr Place(const char* file, uint32_t line) : file(file), line(line) {}
  constexpr Place(std::source_location where) : file(where.file_name()), line(where.line()) {}

  const char* file = "";
  uint32_t line = 0;
};

/// A public operation and the user's line that called it.
struct Origin {
  const char* operation = nullptr;
  Place where = {};
  /// Whether this is a part of that operation's gradient.
  bool backward = false;
  /// Whether a derivative computes this again, after the forward pass has done so.
  bool repeated = false;
};

}  // namespace gradfuse::detail
