#include "compiler/capture_cache.h"

#include "compiler/explain.h"
#include "core/support/stopwatch.h"
#include "core/tree.h"
#include "runtime/isolation.h"
#include "runtime/opaque/call_log.h"
#include "runtime/variables.h"

namespace gradfuse::detail {
namespace {

using compiler::GraphCaptureError;

const char* name_of_limit(const CacheSettings& settings) {
  return settings.is_region ? "max_reuse_entries" : "recompile_limit";
}

/// Appends `item`, and drops the oldest of a list that is then too long.
template <class T>
void push_within(std::vector<T>& list, T item, int limit) {
  // Many signatures can share one capture, so a low limit on captures leaves some room here.
  constexpr int least_room = 16;
  if (std::ssize(list) >= std::max(limit, least_room)) list.erase(list.begin());
  list.push_back(std::move(item));
}

}  // namespace

std::shared_ptr<CaptureCache> CaptureCache::make(CacheSettings settings) {
  if (settings.limit < 1)
    fail("{} must be at least 1, but got {}", name_of_limit(settings), settings.limit);
  auto cache = std::make_shared<CaptureCache>(std::move(settings));
  forget_on_reset(cache);
  return cache;
}

tree::Flat CaptureCache::call(const Arguments& arguments, Body body, Closure* closure) {
  calls_.fetch_add(1, std::memory_order_relaxed);
  if (settings_.disable || thread_state.runs_uncompiled) return body(arguments.flat);
  Visit visit = start_visit(arguments, closure);
  if (Shape sizes; const Shortcut* shortcut = visit.known->find_shortcut(arguments, closure, sizes))
    return shortcut->call.run(arguments, std::move(sizes));

  const EagerSignature* eager = visit.known->find_eager(arguments);
  if (eager && eager->takes_call()) return run_eagerly(arguments, body);
  if (const std::optional<std::string> problem = prepare(visit)) {
    report_limit(*problem);
    return run_eagerly(arguments, body);
  }

  std::optional<UndoLog> undo_log(std::in_place);
  const OpaqueCallLog call_log;
  BoundCall call = enter(visit, body, !settings_.fullgraph, [&](const std::string& reason) {
    if (!settings_.fullgraph)
      warn_once(reason, fmt::format("{} runs eagerly, because {}", settings_.name, reason));
  });
  if (std::optional<tree::Flat>& result = call.eager_result()) {
    note_eager_call(visit);
    return std::move(*result);
  }

  Shape& sizes = visit.candidates.sizes;
  std::optional<std::string> problem;
  try {
    problem = keep(visit, call);
    if (problem) report_limit(*problem);
  } catch (const Error&) {
    call.rescue(arguments, sizes);
    throw;
  }
  if (problem) {
    note_eager_call(visit);
    return call.run(arguments, std::move(sizes), BoundCall::Way::NodeByNode);
  }
  if (eager) eager->note_success();
  // An open log keeps variables from being updated in place, so close it if it has nothing to undo.
  if (undo_log->empty()) undo_log.reset();
  return call.run(arguments, std::move(sizes));
}

compiler::Explanation CaptureCache::explain(const Arguments& arguments, Body body,
                                            Closure* closure) {
  if (current_capture())
    fail<GraphCaptureError>("explain needs real arguments, but was called under capture");
  compiler::Explanation explanation{settings_.name};
  if (settings_.disable || thread_state.runs_uncompiled) {
    explanation.fallback = "compiling is disabled";
  } else if (explain_once(arguments, body, closure, explanation)) {
    // Explain it again, so that the time reported is that of a later call, which only checks the
    // capture that was just made.
    explain_once(arguments, body, closure, explanation = {settings_.name});
  }
  for (const auto known = known_now(); const auto& entry : known->entries) {
    if (!entry->reason.empty()) explanation.recompiles.push_back(entry->reason);
  }
  return explanation;
}

bool CaptureCache::explain_once(const Arguments& arguments, Body body, Closure* closure,
                                compiler::Explanation& explanation) {
  const DryRun dry_run;
  const Timer timer;
  Visit visit = start_visit(arguments, closure);
  if (Shape sizes;
      const Shortcut* shortcut = visit.known->find_shortcut(arguments, closure, sizes)) {
    explanation.check_seconds = timer.seconds();
    explanation.check = settings_.frozen
                            ? "the body is not entered, since it is frozen"
                            : "the body is not entered, since all that it read is as it was";
    explanation.guards = shortcut->signature.describe_guards(arguments);
    describe_run(shortcut->call, arguments, sizes, explanation);
    return false;
  }

  std::optional<std::string> problem = prepare(visit);
  std::string stop;
  std::optional<BoundCall> call;
  try {
    if (!problem)
      call = enter(visit, body, false, [&](const std::string& reason) { stop = reason; });
  } catch (const std::exception&) {
    if (stop.empty()) throw;
  }
  explanation.check_seconds = timer.seconds();
  if (call) {
    call->rescue(arguments, visit.candidates.sizes);
    problem = keep(visit, *call);
  }
  if (!call || problem) {
    explanation.fallback = stop.empty() ? "it " + problem.value_or("") : stop;
    return false;
  }

  const Captured& captured = call->captured();
  const bool is_new = std::ranges::count(visit.candidates.scripts, captured.script) == 0;
  const bool has_shortcut = settings_.frozen || (closure && closure->snapshot());
  explanation.check = "the body is entered and compared with its capture";
  if (closure && !has_shortcut) explanation.check += ", because " + closure->reason_for_none();
  Signature signature(arguments, visit.signature());
  signature.add_guards(captured);
  explanation.guards = signature.describe_sizes(arguments);
  describe_run(*call, arguments, visit.candidates.sizes, explanation);
  // Do not repeat a call that runs opaque functions or stores tensors, since the user would notice.
  return has_shortcut
             ? call->region()->host_calls() == HostCalls::None
             : is_new && captured.stored.empty() && call->region()->host_calls() == HostCalls::None;
}

CompileStats CaptureCache::stats() const {
  const std::shared_ptr<const KnownCalls> known = known_now();
  CodeStats code;
  for (const auto& entry : known->entries) code.include(entry->script->region->stats());
  return {calls_, captures_, fallbacks_, code.kernels, code.kernels_compiled, code.arena_bytes};
}

void CaptureCache::forget() {
  update([&](KnownCalls& known) {
    known = {};
    warned_.clear();
  });
}

CaptureCache::Visit CaptureCache::start_visit(const Arguments& arguments, Closure* closure) const {
  require_defined(arguments.flat.leaves, [&](size_t leaf) {
    return fmt::format("{} of {}", name_leaf("argument", arguments.write, leaf), settings_.name);
  });
  return {arguments, closure, known_now()};
}

std::shared_ptr<const KnownCalls> CaptureCache::known_now() const {
  const Lock lock(mutex_);
  return known_;
}

void CaptureCache::update(FunctionRef<void(KnownCalls&)> change) {
  // The old state may hold users' functions, whose destructors must not run under the lock. So it
  // is declared first, and destroyed last.
  std::shared_ptr<const KnownCalls> before;
  const Lock lock(mutex_);
  const auto changed = std::make_shared<KnownCalls>(*known_);
  change(*changed);
  before = std::exchange(known_, changed);
}

std::optional<std::string> CaptureCache::prepare(Visit& visit) const {
  const KnownCalls& known = *visit.known;
  visit.candidates = known.find_candidates(visit.arguments);
  if (!visit.candidates.entries.empty()) return std::nullopt;
  if (known.counted_entries() >= settings_.limit)
    return limit_problem(known.difference(*known.entries.back(), visit.arguments, nullptr));

  const bool plain = visit.closure && visit.closure->needs_plain_sizes();
  const Signature& fresh =
      visit.fresh.emplace(known.new_signature(visit.arguments, plain ? false : settings_.dynamic));
  fresh.fits(visit.arguments, visit.candidates.sizes);
  return std::nullopt;
}

BoundCall CaptureCache::enter(const Visit& visit, Body body, bool may_fall_back,
                              FunctionRef<void(const std::string&)> on_stop) const {
  const Candidates& candidates = visit.candidates;
  Scripts scripts{.known = candidates.scripts,
                  .symbols = visit.signature().symbols(),
                  .sizes = candidates.sizes};
  for (size_t i = 0; i < candidates.scripts.size(); ++i) {
    if (candidates.scripts[i].get() == last_script_.load(std::memory_order_relaxed))
      scripts.first = i;
  }
  // A Python body is entered only when something that it closes over may have changed, so its
  // static values cannot be assumed to be the same.
  scripts.have_same_statics =
      !visit.fresh && !visit.closure &&
      candidates.entries[scripts.first]->signature.has_structure_of(visit.arguments);

  const CaptureOptions options{.name = settings_.name,
                               .arguments = visit.arguments.flat.leaves,
                               .may_fall_back = may_fall_back,
                               .backend = settings_.backend.backend,
                               .on_stop = &on_stop,
                               .scripts = &scripts};
  return {visit.arguments, visit.signature(), body, options, visit.closure};
}

std::optional<std::string> CaptureCache::keep(const Visit& visit, const BoundCall& call) {
  const Captured& captured = call.captured();
  const Candidates& candidates = visit.candidates;
  last_script_.store(captured.script.get(), std::memory_order_relaxed);
  if (const ScriptPointer* known = std::ranges::find(candidates.scripts, captured.script);
      known != candidates.scripts.end()) {
    const auto position = static_cast<size_t>(known - candidates.scripts.begin());
    keep_shortcut(visit, candidates.entries[position]->signature, call);
    return std::nullopt;
  }

  const auto entry = std::make_shared<Entry>(
      Entry{Signature(visit.arguments, visit.signature()), captured.script});
  entry->signature.add_guards(captured);
  if (call.region()->graph().symbols.size() > candidates.sizes.size())
    entry->scope = captured.scope;
  if (const auto& entries = visit.known->entries; !entries.empty()) {
    const Entry& last = visit.fresh ? *entries.back() : *candidates.entries.back();
    entry->reason = visit.known->difference(last, visit.arguments, visit.closure);
    if (entry->reason.empty()) entry->reason = call.difference();
  }
  if (entry->scope == 0 && counts_toward_limit(*captured.script) &&
      visit.known->counted_entries() >= settings_.limit)
    return limit_problem(entry->reason);

  settings_.backend.check_dtypes(*call.region(), captured.feeds);
  // Inside another capture, this passes the new guards on to it.
  if (Shape sizes; !entry->signature.fits(visit.arguments, sizes))
    fail("internal error: {} does not fit its own capture", settings_.name);
  keep_entry(visit, entry);
  keep_shortcut(visit, entry->signature, call);
  return std::nullopt;
}

void CaptureCache::keep_entry(const Visit& visit, const std::shared_ptr<const Entry>& entry) {
  ++captures_;
  if (logs(LogTopic::Recompiles) && !entry->reason.empty())
    write_log(fmt::format("capturing {} again, because {}", settings_.name, entry->reason));
  if (logs(LogTopic::Graph))
    write_log(fmt::format("graph of {}:\n{}", settings_.name, entry->script->region->graph()));

  update([&](KnownCalls& known) {
    // Threads that make their first calls together must not fill the cache with copies.
    for (const auto& other : known.entries) {
      if (Shape sizes; std::ranges::count(visit.known->entries, other) == 0 && other->scope == 0 &&
                       other->signature.fits(visit.arguments, sizes))
        return;
    }
    if (entry->scope != 0)
      std::erase_if(known.entries, [](const auto& old) { return old->scope != 0; });
    known.entries.push_back(entry);
  });
}

void CaptureCache::keep_shortcut(const Visit& visit, const Signature& signature,
                                 const BoundCall& call) {
  Closure::Snapshot snapshot = visit.closure ? visit.closure->snapshot() : nullptr;
  // A call that uses the values of an enclosing transform or capture gets no shortcut, since those
  // mean nothing once that has ended.
  if ((visit.closure ? !snapshot : !settings_.frozen) || call.captured().scope != 0) return;
  const auto shortcut = std::make_shared<Shortcut>(
      Shortcut{Signature(visit.arguments, signature), std::move(snapshot), call.lasting()});
  shortcut->signature.restrict_to(call.captured(), visit.arguments);
  update([&](KnownCalls& known) {
    // An outdated snapshot keeps objects alive that the function has since replaced, such as a
    // layer, so each signature gets only a few. One would be too few, since a flag may switch back.
    constexpr int most_for_a_signature = 4;
    const auto is_rival = [&](const auto& other) {
      Shape sizes;
      return other->signature.matches(visit.arguments, sizes);
    };
    if (std::ranges::count_if(known.shortcuts, is_rival) >= most_for_a_signature)
      known.shortcuts.erase(std::ranges::find_if(known.shortcuts, is_rival));
    push_within<std::shared_ptr<const Shortcut>>(known.shortcuts, shortcut, settings_.limit);
  });
}

std::string CaptureCache::limit_problem(const std::string& reason) const {
  return fmt::format("has reached its {} of {}, and now {}", name_of_limit(settings_),
                     settings_.limit, reason);
}

void CaptureCache::report_limit(const std::string& problem) {
  const std::string message = settings_.name + " " + problem;
  if (settings_.fullgraph) fail<GraphCaptureError>("{}", message);
  warn_once("limit", message + (settings_.is_region
                                    ? ". New signatures are captured as a part of their caller"
                                    : ". New signatures run eagerly"));
}

void CaptureCache::warn_once(const std::string& topic, const std::string& message) {
  // A reason includes the sizes of its call, so without a limit there could be endless warnings.
  constexpr size_t most_warnings = 8;
  if (const Lock lock(mutex_); warned_.size() >= most_warnings || !warned_.insert(topic).second)
    return;
  warn(message);
}

void CaptureCache::note_eager_call(const Visit& visit) {
  ++fallbacks_;
  if (const EagerSignature* known = visit.known->find_eager(visit.arguments))
    return known->note_failure();
  const auto eager =
      std::make_shared<const EagerSignature>(Signature(visit.arguments, visit.signature()));
  eager->note_failure();
  update([&](KnownCalls& known) { push_within(known.eager, eager, settings_.limit); });
}

tree::Flat CaptureCache::run_eagerly(const Arguments& arguments, Body body) {
  ++fallbacks_;
  const UndoLog undo_log;
  if (!current_capture()) UndoLog::start_holding();
  return body(arguments.flat);
}

}  // namespace gradfuse::detail
