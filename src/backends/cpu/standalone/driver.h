#pragma once

#include <gradfuse/status.h>

#include "backends/cpu/standalone/parts.h"
#include "codegen/loop/size_values.h"

namespace gradfuse::detail::cpu {

inline loop::Value status_value(loop::Builder& builder, Status status) {
  return builder.integer(static_cast<int64_t>(status), loop::Scalar::I32);
}

/// `body()` if `status` is still `Ok`, or else that status.
loop::Value unless_failed(loop::Value status, FunctionRef<loop::Value()> body);

/// Generates code for the bytes of memory that running a plan takes. It also evaluates every size
/// that the run will use, so that `sizes` notices any that would overflow.
loop::Value arena_bytes(const Plan& plan, const SizeValues& sizes);

/// The most words that the arguments of one kernel take, with the reports of its checks.
int64_t argument_words(const Plan& plan);

/// Generates code that follows a plan. The plan must be for one thread, with no closed calls.
class Driver {
 public:
  using AddressOf = FunctionRef<loop::Value(const loop::Function&)>;

  /// `arguments` has room for `argument_words`.
  Driver(loop::Builder& builder, loop::Value arguments, AddressOf address_of)
      : builder_(builder), arguments_(arguments), address_of_(address_of) {}

  /// Generates one run of `plan`, and returns its status. `places` are the addresses of its inputs
  /// and outputs. In a loop, `is_first` says whether to run the invariant steps, which later
  /// iterations skip.
  loop::Value run(const Plan& plan, const SizeValues& sizes, loop::Values places, loop::Value arena,
                  loop::Value is_first = {}) const;

 private:
  /// A step, with its arguments.
  struct Call {
    const Step& step;
    const SizeValues& outer;
    loop::Values pointers, sizes;
    loop::Value scratch;
  };

  loop::Value run_step(const Call& call) const;
  loop::Value launch(const KernelLaunch& kernel, const Call& call) const;
  loop::Value branch(const Call& call) const;
  loop::Value run_sized(const SizedStep& step, const Call& call) const;
  loop::Value iterate(const Loop& loop, const Call& call) const;
  loop::Value iterate(const StripsStep& loop, const Call& call) const;
  /// With no source, it writes zeros.
  void copy(loop::Value from, loop::Value to, loop::Value bytes) const;

  loop::Builder& builder_;
  loop::Value arguments_;
  AddressOf address_of_;
};

}  // namespace gradfuse::detail::cpu
