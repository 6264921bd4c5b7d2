#pragma once

#include <atomic>
#include <set>

#include "compiler/backends/registry.h"
#include "compiler/known_calls.h"
#include "compiler/state.h"

namespace gradfuse::detail {

struct CacheSettings {
  std::string name;
  ChosenBackend backend = {};
  std::optional<bool> dynamic = {};
  bool fullgraph = false;
  bool disable = false;
  int limit = 0;
  bool frozen = false;
  /// Whether it is a nested region's, whose calls past the limit become a part of their caller.
  bool is_region = false;
};

/// The captures of one compiled function. A call takes a shortcut if it has one. Otherwise it
/// enters the body, and checks that against the captures that fit its arguments.
class CaptureCache final : public Forgetful {
 public:
  using Body = CompiledCore::Body;

  static std::shared_ptr<CaptureCache> make(CacheSettings settings);
  explicit CaptureCache(CacheSettings settings) : settings_(std::move(settings)) {}

  tree::Flat call(const Arguments& arguments, Body body, Closure* closure = nullptr);
  compiler::Explanation explain(const Arguments& arguments, Body body, Closure* closure = nullptr);

  const CacheSettings& settings() const { return settings_; }
  CompileStats stats() const;
  void forget() override;

 private:
  /// One call's way through the cache.
  struct Visit {
    const Arguments& arguments;
    Closure* closure;
    std::shared_ptr<const KnownCalls> known;
    Candidates candidates = {};
    /// Set if there are no candidates.
    std::optional<Signature> fresh = {};

    const Signature& signature() const { return fresh ? *fresh : candidates.entries[0]->signature; }
  };

  Visit start_visit(const Arguments& arguments, Closure* closure) const;
  std::shared_ptr<const KnownCalls> known_now() const;
  /// Replaces what is known by a copy that `change` has changed.
  void update(FunctionRef<void(KnownCalls&)> change);

  /// Finds the candidates or else a new signature. If the limit allows none, it gives the problem.
  std::optional<std::string> prepare(Visit& visit) const;
  BoundCall enter(const Visit& visit, Body body, bool may_fall_back,
                  FunctionRef<void(const std::string&)> on_stop) const;
  /// Keeps a new capture, and a shortcut if there may be one. If the limit does not allow the
  /// capture, it gives the problem.
  std::optional<std::string> keep(const Visit& visit, const BoundCall& call);
  void keep_entry(const Visit& visit, const std::shared_ptr<const Entry>& entry);
  void keep_shortcut(const Visit& visit, const Signature& signature, const BoundCall& call);

  std::string limit_problem(const std::string& reason) const;
  /// Raises if the function must be one graph, and else warns.
  void report_limit(const std::string& problem);
  void warn_once(const std::string& topic, const std::string& message);
  void note_eager_call(const Visit& visit);
  tree::Flat run_eagerly(const Arguments& arguments, Body body);

  /// Finds what a call would run, and fills in the explanation. It returns whether that needed a
  /// new capture, and can be done again with no harm.
  bool explain_once(const Arguments& arguments, Body body, Closure* closure,
                    compiler::Explanation& explanation);

  const CacheSettings settings_;
  std::atomic<int64_t> calls_ = 0, captures_ = 0, fallbacks_ = 0;
  /// Only compared, to start a call with the script that served the last one.
  std::atomic<const Script*> last_script_ = nullptr;

  mutable std::mutex mutex_;
  std::shared_ptr<const KnownCalls> known_ = std::make_shared<const KnownCalls>();
  std::set<std::string> warned_;
};

}  // namespace gradfuse::detail
