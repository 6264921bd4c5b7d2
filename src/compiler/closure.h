#pragma once

#include <memory>
#include <string>

namespace gradfuse::detail {

/// What a language that can look into closures, as Python can, knows of one call's function. It
/// lets a call skip the function's body. C++ has none, so there every call enters the body.
class Closure {
 public:
  /// A record of all that one run of the body read. Only its maker can read it.
  using Snapshot = std::shared_ptr<const void>;

  /// Whether the body would read the same again.
  virtual bool is_as_in(const Snapshot& snapshot) const = 0;
  /// The first thing that is not, in words, or nothing.
  virtual std::string difference_from(const Snapshot& snapshot) const = 0;

  /// Says that the next run of the body is captured, so that a snapshot of it would be of use.
  virtual void watch() = 0;
  /// After that run. It is null if the body has effects or reads what no snapshot can hold.
  virtual Snapshot snapshot() const = 0;
  /// Why it is null, to follow "because".
  virtual std::string reason_for_none() const = 0;
  /// False if the run is known to have changed nothing outside itself.
  virtual bool may_have_stored() const = 0;
  /// Whether the body could tell a symbolic size from a plain integer.
  virtual bool needs_plain_sizes() const = 0;

 protected:
  ~Closure() = default;
};

}  // namespace gradfuse::detail
