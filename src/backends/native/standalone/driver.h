#pragma once

#include <gradfuse/status.h>

#include "backends/native/standalone/listing.h"
#include "backends/native/standalone/size_values.h"

namespace gradfuse::detail::native {

inline loop::Value status_value(loop::Builder& builder, Status status) {
  return builder.integer(static_cast<int64_t>(status), loop::Scalar::I32);
}

/// `body()` if `status` is still `Ok`, or else that status.
loop::Value unless_failed(loop::Value status, FunctionRef<loop::Value()> body);

/// The bytes of memory that running a listing takes. It computes every size that the run will.
loop::Value arena_bytes(const Listing& listing, const SizeValues& sizes);

/// Generates what a `Plan::Frame` and its flows do.
class Driver {
 public:
  /// `arguments` has room for those of any one kernel, and `part` gives the address of one.
  Driver(loop::Builder& builder, loop::Value arguments, FunctionRef<loop::Value(size_t)> part)
      : builder_(builder), arguments_(arguments), part_(part) {}

  /// `places` are the inputs and the outputs. Where `first_turn` is given and false, the invariant
  /// steps have been done. Returns the status.
  loop::Value run(const Listing& listing, const SizeValues& sizes, loop::Values places,
                  loop::Value arena, loop::Value first_turn = {}) const;

 private:
  /// A step, with its arguments.
  struct Call {
    const Listing::Step& step;
    const SizeValues& outer;
    loop::Values pointers, sizes;
    loop::Value scratch;
  };

  loop::Value run_step(const Call& call) const;
  loop::Value launch(const Call& call) const;
  loop::Value branch(const Call& call) const;
  loop::Value loop_over_steps(const Call& call) const;
  loop::Value loop_over_strips(const Call& call) const;
  /// With no source, it writes zeros.
  void copy(loop::Value from, loop::Value to, loop::Value bytes) const;

  loop::Builder& builder_;
  loop::Value arguments_;
  FunctionRef<loop::Value(size_t)> part_;
};

}  // namespace gradfuse::detail::native
