#include "core/diagnostics.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "core/mutex.h"

namespace gradfuse::detail {
namespace {

constinit thread_local Origin this_origin;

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

const Origin& current_origin() { return this_origin; }

std::string spell_operation(std::string_view operation, bool backward) {
  return fmt::format("{}{}", operation, backward ? " backward" : "");
}

OpScope::OpScope(const Origin& origin) : outermost_(this_origin.operation == nullptr) {
  if (outermost_) this_origin = origin;
}

OpScope::~OpScope() {
  if (outermost_) this_origin = {};
}

OriginScope::OriginScope(const Origin& origin) : saved_(std::exchange(this_origin, origin)) {}

OriginScope::~OriginScope() { this_origin = saved_; }

std::string spell_location(Place where) {
  const std::string_view path = where.file;
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line);
}

std::string with_origin(std::string_view problem) {
  std::string message(problem);
  if (this_origin.operation)
    message = fmt::format("{}: {}", spell_operation(this_origin.operation, this_origin.backward),
                          problem);
  if (this_origin.where.line != 0)
    message += fmt::format(" ({})", spell_location(this_origin.where));
  return message;
}

void warn(std::string_view message) { warning_handler.load()(message); }

void set_warning_handler(void (*handler)(std::string_view)) { warning_handler = handler; }

bool logs(LogTopic topic) {
  static constinit Lazy<unsigned> setting;
  const unsigned topics = setting.get([] { return parse_log_topics(environment("GRADFUSE_LOG")); });
  return ((topics >> static_cast<unsigned>(topic)) & 1U) != 0;
}

void write_log(std::string_view text) {
  // One write, so that lines from several threads do not mix.
  const std::string line = fmt::format("{}\n", text);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

}  // namespace gradfuse::detail
