#pragma once

#include "compile/arguments.h"
#include "compiler/closure.h"
#include "context/references.h"

namespace gradfuse::python {

/// Limits how often a function's body is traced, which takes several times as long as running it.
/// A function that reads something new in each call would otherwise pay for that in each.
class TracingBudget {
 public:
  void count_call() { credit_ = std::min(credit_ + 1, most_at_once * calls_for_each); }
  bool has_one() const { return credit_ >= calls_for_each; }
  bool take() { return has_one() && (credit_ -= calls_for_each, true); }

 private:
  static constexpr int calls_for_each = 64, most_at_once = 16;

  int credit_ = most_at_once * calls_for_each;
};

/// What the calls of one Python function share. The GIL guards it.
struct ClosureState {
  References references;
  bool frozen = false;
  TracingBudget budget = {};
  bool needs_plain_sizes = false;
  /// Null before the first call. A change replaces it, since each call keeps to one.
  std::shared_ptr<const IdentityUses> identity_uses = {};
};

/// One call of a Python function. `gradfuse._guards.read_tracker` finds out what its body reads.
class PythonClosure final : public detail::Closure {
 public:
  /// It must be made and destroyed with the GIL. Its other members take that themselves.
  PythonClosure(nb::handle function, ClosureState& state);

  /// Before a run: the arguments that the function's own code names, though that was not known
  /// when they were written.
  Counterparts find_named(const PythonArguments& originals);
  /// Runs the body. `structure` is that of its arguments.
  nb::object run(const PythonArguments& arguments, const tree::Structure& structure);
  /// Makes the next run traced, whatever the budget.
  void insist() { insists_ = true; }

  bool is_as_in(const Snapshot& snapshot) const override;
  std::string difference_from(const Snapshot& snapshot) const override;
  void watch() override { is_watched_ = true; }
  Snapshot snapshot() const override;
  std::string reason_for_none() const override { return reason_; }
  bool may_have_stored() const override { return !is_pure_; }
  bool needs_plain_sizes() const override { return state_.needs_plain_sizes; }

 private:
  void add_uses(nb::handle named, bool compares);

  nb::handle function_;
  ClosureState& state_;
  bool is_watched_ = false, insists_ = false, is_pure_ = false;
  /// Whether the body has an argument itself, which the call's signature does not say.
  bool has_original_ = false;
  /// The function, and a list of checks.
  nb::object snapshot_;
  std::string reason_;
};

}  // namespace gradfuse::python
