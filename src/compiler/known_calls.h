#pragma once

#include <atomic>

#include "compiler/bound_call.h"

namespace gradfuse::detail {

/// One capture of a compiled function.
struct Entry {
  /// The signature of the call that made the capture. The entry serves any call that `fits` it.
  Signature signature;
  ScriptPointer script;
  /// Why no earlier capture served that call, for logs and `explain`.
  std::string reason = {};
  /// The id of an enclosing capture whose symbols this one uses, or 0. The entry is valid only
  /// while that capture is open.
  uint64_t scope = 0;
};

/// A call that can be repeated without entering the body.
struct Shortcut {
  Signature signature;
  /// Null in C++, where only a frozen function has shortcuts.
  Closure::Snapshot snapshot;
  BoundCall call;
};

/// A signature whose calls have fallen back to running eagerly, so that later ones do not waste a
/// capture. What the body closes over may change, so a capture is still tried now and then, and the
/// wait doubles after each failure.
class EagerSignature {
 public:
  explicit EagerSignature(Signature signature) : signature(std::move(signature)) {}

  /// Whether this call should run eagerly from its start.
  bool takes_call() const { return calls_left_.fetch_sub(1, std::memory_order_relaxed) > 0; }
  void note_failure() const { calls_left_ = period_.exchange(2 * period_ + 1); }
  void note_success() const { period_ = 0; }

  const Signature signature;

 private:
  mutable std::atomic<int64_t> period_ = 0, calls_left_ = 0;
};

/// The captures that fit one call's arguments, from the oldest. They all have the same symbols.
struct Candidates {
  SmallVector<const Entry*, 8> entries;
  SmallVector<ScriptPointer, 8> scripts;
  /// The value of each symbol.
  Shape sizes;
};

/// All that a compiled function has learnt from its calls. It is never changed once it is shared,
/// only replaced by a copy, so a call needs no lock to use it.
struct KnownCalls {
  /// Each list goes from the oldest to the newest.
  std::vector<std::shared_ptr<const Entry>> entries;
  std::vector<std::shared_ptr<const Shortcut>> shortcuts;
  std::vector<std::shared_ptr<const EagerSignature>> eager;

  /// The shortcut for this call, or null. It sets `sizes` to the value of each symbol.
  const Shortcut* find_shortcut(const Arguments& arguments, const Closure* closure,
                                Shape& sizes) const;
  const EagerSignature* find_eager(const Arguments& arguments) const;
  Candidates find_candidates(const Arguments& arguments) const;
  /// The signature for arguments that no entry fits. Sizes that have changed are symbolic.
  Signature new_signature(const Arguments& arguments, std::optional<bool> dynamic) const;

  /// How many entries count toward the function's limit.
  int counted_entries() const;
  /// Describes why `entry` does not serve this call: a difference in the arguments, or else in the
  /// closure. It is empty if neither differs.
  std::string difference(const Entry& entry, const Arguments& arguments,
                         const Closure* closure) const;
};

/// Whether a new script counts toward its function's limit.
bool counts_toward_limit(const Script& script);

}  // namespace gradfuse::detail
