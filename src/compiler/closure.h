#pragma once

#include <memory>
#include <string>

namespace gradfuse::detail {

/// The interface through which a language that can inspect closures, such as Python, lets a call
/// skip the function's body when nothing that it reads has changed. C++ has no implementation, so
/// there the body is entered unless the function is frozen.
class Closure {
 public:
  /// A record of all that one run of the body read. Only its maker can read it.
  using Snapshot = std::shared_ptr<const void>;

  /// Whether the body would read the same again.
  virtual bool is_as_in(const Snapshot& snapshot) const = 0;
  /// Describes the first thing that has changed since the snapshot, or is empty if nothing has.
  virtual std::string difference_from(const Snapshot& snapshot) const = 0;

  /// Says that the next run of the body is captured, so that a snapshot of it would be of use.
  virtual void watch() = 0;
  /// The snapshot of the run that followed `watch`. It is null if the body has effects, or reads
  /// something that no snapshot can hold.
  virtual Snapshot snapshot() const = 0;
  /// Why `snapshot` is null, as words that can follow "because" in a message.
  virtual std::string reason_for_none() const = 0;
  /// False if the run is known to have changed nothing outside itself.
  virtual bool may_have_stored() const = 0;
  /// Whether the body could tell a symbolic size from a plain integer.
  virtual bool needs_plain_sizes() const = 0;

 protected:
  ~Closure() = default;
};

}  // namespace gradfuse::detail
