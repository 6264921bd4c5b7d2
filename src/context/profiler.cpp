#include <gradfuse/context/observers.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "compiler/explain.h"
#include "core/support/stopwatch.h"
#include "platform/files.h"
#include "platform/mutex.h"
#include "platform/process.h"

namespace gradfuse {
namespace detail {

struct ProfilerState {
  struct Event {
    std::string name;
    bool is_kernel;
    double start, seconds;
    int64_t thread;
    std::string source = {};
  };

  std::mutex mutex;
  Timer timer;
  std::map<std::string, ProfileRow> rows;
  std::vector<Event> events;
};

namespace {

/// Bounds the memory of a long profile. Past this, the rows still count, but no events are kept.
constexpr size_t most_events = 1'000'000;

/// Whether the trace is the gradient of an eager operation. That may run as a call, whose internal
/// name and kernels would tell a user nothing, so it is listed under the operation's name.
bool is_eager_gradient(const OpTrace& trace) {
  return !trace.gradient_of.empty() && trace.gradient_of != "call";
}

std::string label_of(const OpTrace& trace) {
  const auto function = trace.attributes.find("function");
  const auto* name =
      function == trace.attributes.end() ? nullptr : std::get_if<std::string>(&function->second);
  if (is_eager_gradient(trace)) return spell_operation(trace.gradient_of, /*backward=*/true);
  return name ? *name : trace.name;
}

void count(ProfileRow& row, double seconds) {
  ++row.calls;
  row.seconds += seconds;
}

/// The kernels of a call that has run before go to the same rows.
void count_kernels(ProfileRow& row, std::span<const KernelTime> kernels) {
  size_t next = 0;
  for (const KernelTime& kernel : kernels) {
    while (next < row.kernels.size() && row.kernels[next].name != kernel.name) ++next;
    if (next == row.kernels.size()) row.kernels.push_back({kernel.name});
    count(row.kernels[next++], kernel.seconds);
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

Profiler::Profiler() : state_(std::make_unique<ProfilerState>()) {}

Profiler::~Profiler() = default;

void Profiler::on_op_end(const OpTrace& trace) {
  const std::string name = label_of(trace);
  const Lock lock(state_->mutex);
  ProfileRow& row = state_->rows.try_emplace(name, name).first->second;
  count(row, trace.seconds);
  const std::span<const KernelTime> kernels(trace.kernels.data(),
                                            is_eager_gradient(trace) ? 0 : trace.kernels.size());
  count_kernels(row, kernels);

  std::vector<ProfilerState::Event>& events = state_->events;
  if (events.size() + kernels.size() >= most_events) return;
  const double start = std::max(state_->timer.seconds() - trace.seconds, 0.0);
  const int64_t thread = thread_id();
  events.push_back({name, false, start, trace.seconds, thread,
                    trace.line == 0 ? "" : fmt::format("{}:{}", trace.file, trace.line)});
  for (const KernelTime& kernel : kernels)
    events.push_back({kernel.name, true, start + kernel.start_seconds, kernel.seconds, thread});
}

std::vector<ProfileRow> Profiler::rows() const {
  std::vector<ProfileRow> rows;
  const Lock lock(state_->mutex);
  for (const auto& [name, row] : state_->rows) rows.push_back(row);
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

std::string Profiler::table() const {
  const std::vector<ProfileRow> all = rows();
  ProfileRow total{"all"};
  for (const ProfileRow& row : all)
    total = {total.name, total.calls + row.calls, total.seconds + row.seconds};
  std::string text =
      fmt::format("{:>9} {:>6} {:>8} {:>9}   operation\n", "time", "share", "calls", "each");
  const auto add = [&](const ProfileRow& row, std::string_view indent) {
    text += fmt::format(
        "{:>9} {:>5.1f}% {:>8} {:>9}   {}{}\n", spell_amount(row.seconds, "s"),
        total.seconds > 0 ? 100 * row.seconds / total.seconds : 0, row.calls,
        spell_amount(row.seconds / static_cast<double>(std::max<int64_t>(row.calls, 1)), "s"),
        indent, row.name);
  };
  for (const ProfileRow& row : all) {
    add(row, "");
    for (const ProfileRow& kernel : row.kernels) add(kernel, "  kernel: ");
  }
  add(total, "");
  return text;
}

void Profiler::save_trace(const std::filesystem::path& path) const {
  constexpr double microseconds = 1e6;
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)";
  {
    const Lock lock(state_->mutex);
    for (const ProfilerState::Event& event : state_->events) {
      nlohmann::json json = {{"name", event.name},
                             {"cat", event.is_kernel ? "kernel" : "operation"},
                             {"ph", "X"},
                             {"ts", event.start * microseconds},
                             {"dur", event.seconds * microseconds},
                             {"pid", process_id()},
                             {"tid", event.thread}};
      if (!event.source.empty()) json["args"]["source"] = event.source;
      text += &event == state_->events.data() ? "\n" : ",\n";
      text += json.dump(-1, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace);
    }
  }
  if (const std::error_code error = replace_file(path, text + "\n]}\n"))
    fail("save_trace: could not write {}: {}", path.string(), error.message());
}

void Profiler::clear() {
  const Lock lock(state_->mutex);
  state_->rows.clear();
  state_->events = {};
}

}  // namespace gradfuse
