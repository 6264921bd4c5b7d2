#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gradfuse::detail {

/// The value of an environment variable, or nothing if it is unset.
std::string_view environment(const char* name);

/// The numbers by which the system, and so a profiler, knows this process and this thread.
int64_t process_id();
int64_t thread_id();

/// The name of the program that started this process.
std::string parent_program();

/// Whether the dynamic loader finds and accepts a shared library of this name.
bool can_load_library(const std::string& name);

/// Loads a shared library for good. Returns null if that fails.
void* load_library(const char* name);
/// Null if the library has no such symbol.
void* find_symbol(void* library, const char* name);

/// Writes to the standard error stream in one call, so that lines from several threads do not mix.
void write_error_stream(std::string_view text);

}  // namespace gradfuse::detail
