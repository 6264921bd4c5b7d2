#include "core/diagnostics.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "platform/mutex.h"
#include "platform/process.h"

namespace gradfuse::detail {
namespace {

void print_warning(std::string_view message) {
  write_log(fmt::format("gradfuse: warning: {}", message));
}

constinit std::atomic<void (*)(std::string_view)> warning_handler = print_warning;

unsigned parse_log_topics(std::string_view list) {
  constexpr std::array<std::string_view, 4> names = {"recompiles", "graph", "kernels", "llvm"};
  unsigned topics = 0;
  while (!list.empty()) {
    const std::string_view name = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), name.size() + 1));
    if (const auto* found = std::ranges::find(names, name); found != names.end()) {
      topics |= 1U << (found - names.begin());
    } else {
      warn(fmt::format("GRADFUSE_LOG takes recompiles, graph, kernels and llvm, but got \"{}\"",
                       name));
    }
  }
  return topics;
}

}  // namespace

std::string spell_operation(std::string_view operation, bool backward) {
  return fmt::format("{}{}", operation, backward ? " backward" : "");
}

OpScope::OpScope(const Origin& origin) : outermost_(thread_state.origin.operation == nullptr) {
  if (outermost_) thread_state.origin = origin;
}

OpScope::~OpScope() {
  if (outermost_) thread_state.origin = {};
}

std::string spell_location(Place where) {
  const std::string_view path = where.file;
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line);
}

std::string with_origin(std::string_view problem) {
  std::string message(problem);
  if (thread_state.origin.operation)
    message = fmt::format(
        "{}: {}", spell_operation(thread_state.origin.operation, thread_state.origin.backward),
        problem);
  if (thread_state.origin.where.line != 0)
    message += fmt::format(" ({})", spell_location(thread_state.origin.where));
  return message;
}

void warn(std::string_view message) { warning_handler.load()(message); }

void set_warning_handler(void (*handler)(std::string_view)) { warning_handler = handler; }

bool logs(LogTopic topic) {
  static constinit Lazy<unsigned> setting;
  const unsigned topics = setting.get([] { return parse_log_topics(environment("GRADFUSE_LOG")); });
  return ((topics >> static_cast<unsigned>(topic)) & 1U) != 0;
}

void write_log(std::string_view text) { write_error_stream(fmt::format("{}\n", text)); }

}  // namespace gradfuse::detail
