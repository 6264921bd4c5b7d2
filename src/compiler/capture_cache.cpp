#include "compiler/capture_cache.h"

#include <charconv>

#include "compiler/explain.h"
#include "core/tree.h"
#include "runtime/isolation.h"
#include "runtime/rehearsal.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using compiler::GraphCaptureError;

/// `GRADFUSE_VERIFY`, or 0.
int64_t verify_period() {
  static constinit Lazy<int64_t> period;
  return period.get([] {
    const std::string_view text = environment("GRADFUSE_VERIFY");
    int64_t calls = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), calls);
    if (!text.empty() && (end != text.end() || error != std::errc() || calls < 0))
      fail("GRADFUSE_VERIFY must be a number of calls, but got \"{}\"", text);
    return calls;
  });
}

/// While one exists, the compiled functions and regions that a capture calls are verified too.
struct Verifying {
  Verifying() = default;
  Verifying(const Verifying&) = delete;
  Verifying& operator=(const Verifying&) = delete;
  ~Verifying() { any = before; }

  static inline constinit thread_local bool any = false;
  bool before = std::exchange(any, true);
};

const char* name_of_limit(const CacheSettings& settings) {
  return settings.is_region ? "max_reuse_entries" : "recompile_limit";
}

}  // namespace

std::shared_ptr<CaptureCache> CaptureCache::make(CacheSettings settings) {
  if (settings.limit < 1)
    fail("{} must be at least 1, but got {}", name_of_limit(settings), settings.limit);
  auto cache = std::make_shared<CaptureCache>(std::move(settings));
  forget_on_reset(cache);
  return cache;
}

tree::Flat CaptureCache::call(const Arguments& arguments, Body body) {
  const int64_t count = calls_.fetch_add(1, std::memory_order_relaxed) + 1;
  if (settings_.disable || runs_uncompiled) return body(arguments.flat);
  require_defined_arguments(arguments);
  const Reader reader(*this);
  Shape sizes;
  if (const Specialization* found = find(arguments, sizes)) [[likely]] {
    if (!found->region()) return run_eagerly(arguments, body);
    if (const int64_t period = verify_period();
        period != 0 && (current_capture() ? Verifying::any : count % period == 0))
      return capture_to_verify(*found, arguments, body, std::move(sizes));
    return found->run(arguments, std::move(sizes));
  }
  const std::shared_ptr<const Specialization> scoped = last_scoped();
  if (scoped && is_open(scoped->scope()) && scoped->signature().matches(arguments, sizes)) {
    return scoped->run(arguments, std::move(sizes));
  }
  return admits_capture(arguments) ? capture(arguments, body) : run_eagerly(arguments, body);
}

compiler::Explanation CaptureCache::explain(const Arguments& arguments, Body body) {
  if (current_capture())
    fail<GraphCaptureError>("explain needs real arguments, but was called under capture");
  require_defined_arguments(arguments);
  const Reader reader(*this);
  const Isolation isolation;
  const Rehearsal rehearsal;
  const Journal journal(Journal::Undo::Always);
  compiler::Explanation explanation{settings_.name};
  Shape sizes;
  const Specialization* found = find(arguments, sizes);
  std::shared_ptr<Specialization> made;
  const Entry* newest = newest_;
  if (settings_.disable || runs_uncompiled) {
    explanation.fallback = "compiling is disabled";
  } else if (!found && newest && newest->number >= settings_.limit) {
    explanation.fallback =
        "it has reached its recompile_limit, and now " + reason_for_miss(arguments);
  } else if (!found || !found->region()) {
    try {
      made = start_specialization(arguments);
      made->capture(arguments, body,
                    {settings_.name, arguments.flat.leaves, false, settings_.backend.backend,
                     Runs::Once, &explanation.fallback});
      settings_.backend.check_dtypes(*made->region(), made->feeds());
      ++captures_;
      keep(made, arguments);
      found = made.get();
      sizes.clear();
      found->signature().matches(arguments, sizes);
    } catch (const std::exception&) {
      if (explanation.fallback.empty()) throw;
    }
  }
  if (explanation.fallback.empty()) describe_run(*found, arguments, sizes, explanation);
  for (const Entry* entry = oldest_; entry; entry = entry->newer) {
    if (!entry->reason.empty()) explanation.recompiles.push_back(entry->reason);
  }
  return explanation;
}

CompileStats CaptureCache::stats() const {
  const Reader reader(*this);
  CodeStats code;
  for (const Entry* entry = oldest_; entry; entry = entry->newer) {
    if (const RegionPointer& region = entry->specialization->region())
      code.include(region->stats());
  }
  if (const auto scoped = last_scoped()) code.include(scoped->region()->stats());
  return {calls_, captures_, fallbacks_, code.kernels, code.kernels_compiled, code.arena_bytes};
}

void CaptureCache::forget() {
  // These may hold users' functions, so they are freed after the lock.
  std::forward_list<Entry> entries;
  std::shared_ptr<const Specialization> scoped;
  const Lock lock(mutex_);
  oldest_ = newest_ = nullptr;
  warned_ = false;
  scoped.swap(scoped_);
  if (readers_ == 0) entries.swap(entries_);
}

const Specialization* CaptureCache::find(const Arguments& arguments, Shape& sizes) const {
  for (const Entry* entry = oldest_; entry; entry = entry->newer) {
    if (entry->specialization->signature().matches(arguments, sizes))
      return entry->specialization.get();
    sizes.clear();
  }
  return nullptr;
}

std::shared_ptr<const Specialization> CaptureCache::last_scoped() const {
  const Lock lock(mutex_);
  return scoped_;
}

std::string CaptureCache::reason_for_miss(const Arguments& arguments) const {
  Shape sizes;
  std::string reason;
  if (const Entry* newest = newest_)
    newest->specialization->signature().matches(arguments, sizes, &reason);
  return reason;
}

void CaptureCache::require_defined_arguments(const Arguments& arguments) const {
  require_defined(arguments.flat.leaves, [&](size_t leaf) {
    return fmt::format("{} of {}", name_leaf("argument", arguments.write, leaf), settings_.name);
  });
}

bool CaptureCache::admits_capture(const Arguments& arguments) {
  const Entry* newest = newest_;
  if (!newest) return true;
  if (newest->number < settings_.limit) {
    if (logs(LogTopic::Recompiles))
      write_log(fmt::format("capturing {} again, because {}", settings_.name,
                            reason_for_miss(arguments)));
    return true;
  }
  if (warned_ && !settings_.fullgraph) return false;
  const std::string problem =
      fmt::format("{} has reached its {} of {}, and now {}", settings_.name,
                  name_of_limit(settings_), settings_.limit, reason_for_miss(arguments));
  if (settings_.fullgraph) fail<GraphCaptureError>("{}", problem);
  if (!warned_.exchange(true))
    warn(problem + (settings_.is_region ? ". New signatures are captured as a part of their caller"
                                        : ". New signatures run eagerly"));
  return false;
}

std::shared_ptr<Specialization> CaptureCache::start_specialization(
    const Arguments& arguments) const {
  const Signature* earlier = nullptr;
  for (const Entry* entry = oldest_; entry; entry = entry->newer) {
    const Signature& signature = entry->specialization->signature();
    if (signature.has_form_of(arguments)) earlier = &signature;
  }
  return std::make_shared<Specialization>(Signature(arguments, earlier, settings_.dynamic));
}

tree::Flat CaptureCache::run_eagerly(const Arguments& arguments, Body body) {
  ++fallbacks_;
  const Journal journal;
  if (!current_capture()) Journal::start_holding();
  return body(arguments.flat);
}

tree::Flat CaptureCache::capture(const Arguments& arguments, Body body) {
  const std::shared_ptr<Specialization> made = start_specialization(arguments);
  std::optional<Journal> journal(std::in_place);
  const Rehearsal rehearsal;
  std::optional<tree::Flat> eager_result = made->capture(
      arguments, body,
      {settings_.name, arguments.flat.leaves, !settings_.fullgraph, settings_.backend.backend});
  if (!eager_result) settings_.backend.check_dtypes(*made->region(), made->feeds());
  ++(eager_result ? fallbacks_ : captures_);
  keep(made, arguments);
  if (eager_result) return std::move(*eager_result);

  // Inside another capture, matching passes this one's guards on to it.
  Shape sizes;
  if (std::string reason; !made->signature().matches(arguments, sizes, &reason)) {
    fail("internal error: {} does not match its own capture: {}", settings_.name, reason);
  }
  // With nothing to undo, it would only keep the variables from being updated in place.
  if (journal->empty()) journal.reset();
  return made->run(arguments, std::move(sizes));
}

tree::Flat CaptureCache::capture_to_verify(const Specialization& earlier,
                                           const Arguments& arguments, Body body,
                                           Shape sizes) const {
  Specialization again(earlier.signature().with_hints(sizes));
  const Journal journal;
  const Rehearsal rehearsal;
  const Verifying verifying;
  again.capture(arguments, body,
                {settings_.name, arguments.flat.leaves, false, settings_.backend.backend});
  if (const std::optional<std::string> difference = again.difference_from(earlier, sizes)) {
    fail<GraphCaptureError>(
        "GRADFUSE_VERIFY: {} has changed since it was captured: {}. Only arguments and the "
        "contents of variables are live",
        settings_.name, *difference);
  }
  // The new capture's opaque functions are those that have had their first run.
  return (again.region()->reach() == Reach::Nothing ? earlier : again)
      .run(arguments, std::move(sizes));
}

void CaptureCache::keep(const std::shared_ptr<const Specialization>& made,
                        const Arguments& arguments) {
  std::shared_ptr<const Specialization> replaced;
  if (made->scope() != 0) {
    const Lock lock(mutex_);
    replaced = std::exchange(scoped_, made);
    return;
  }
  std::string reason = reason_for_miss(arguments);
  const Lock lock(mutex_);
  // Other threads may have captured meanwhile.
  Entry* newest = newest_;
  const int count = newest ? newest->number : 0;
  if (Shape sizes; count >= settings_.limit || find(arguments, sizes)) return;
  Entry& entry = entries_.emplace_front();
  entry.specialization = made;
  entry.number = count + 1;
  entry.reason = std::move(reason);
  (newest ? newest->newer : oldest_) = &entry;
  newest_ = &entry;
}

}  // namespace gradfuse::detail
