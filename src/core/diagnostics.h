#pragma once

#include <fmt/core.h>
#include <gradfuse/error.h>

#include <source_location>
#include <string>
#include <string_view>

#include "core/tensor_type.h"

/// Lets fmt print every library type that has a `to_string`.
template <class T>
  requires(std::is_class_v<T> || std::is_enum_v<T>) &&
          requires(const T& value) { std::string_view(to_string(value)); }
struct fmt::formatter<T> {
  constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  auto format(const T& value, fmt::format_context& context) const {
    // Not format_to, whose symbol Clang 19 names differently from a libfmt that GCC built.
    auto out = context.out();
    for (const char character : to_string(value)) *out++ = character;
    return out;
  }
};

namespace gradfuse::detail {

/// A public operation and the user's line that called it.
struct Origin {
  const char* operation = nullptr;
  std::source_location where = {};
};

/// The outermost operation that this thread is in, or an empty origin.
const Origin& current_origin();

/// Names the operation in every error raised and every node made while it lasts. Operations call
/// each other, and the outermost one is what the user wrote, so inner scopes do nothing.
class OpScope {
 public:
  OpScope(const char* operation, std::source_location where);
  template <class Operand>
  OpScope(const char* operation, const Operand& operand)
      : OpScope(operation, Access::state(operand).where) {}
  explicit OpScope(const Origin& origin) : OpScope(origin.operation, origin.where) {}
  OpScope(const OpScope&) = delete;
  OpScope& operator=(const OpScope&) = delete;
  ~OpScope();

 private:
  bool outermost_;
};

/// Sets the current origin aside, to build a graph that many callers will share.
class AnonymousScope {
 public:
  AnonymousScope();
  AnonymousScope(const AnonymousScope&) = delete;
  AnonymousScope& operator=(const AnonymousScope&) = delete;
  ~AnonymousScope();

 private:
  Origin saved_;
};

/// "file:line"
std::string spell_location(std::source_location where);

/// "operation: problem (file:line)", for the current origin.
std::string with_origin(std::string_view problem);

template <class T>
const T& in_message(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
}

template <class ErrorType = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> problem, const Args&... args) {
  throw ErrorType(
      with_origin(fmt::format(fmt::runtime(fmt::string_view(problem)), in_message(args)...)));
}

/// Writes one line to the standard error stream, unless a handler is set.
void warn(std::string_view message);

/// The handler may be called on any thread, and while locks are held.
void set_warning_handler(void (*handler)(std::string_view));

enum class LogTopic : uint8_t { Recompiles, Graph, Kernels, Llvm };

/// Whether `GRADFUSE_LOG` lists the topic.
bool logs(LogTopic topic);
void write_log(std::string_view text);

/// The value of an environment variable, or nothing if it is unset.
std::string_view environment(const char* name);

}  // namespace gradfuse::detail
