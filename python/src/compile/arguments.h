#pragma once

#include "identities.h"

namespace gradfuse::python {

/// The arguments of one call of a compiled function. It needs the GIL, unless a member says not.
struct PythonArguments {
  nb::tuple positional;
  nb::dict keywords;
  std::shared_ptr<const IdentityUses> uses;

  Identities write(detail::TreeWriter& writer) const;
  /// The arguments for a body, from what `write` gave with other leaves.
  PythonArguments read(const tree::Flat& flat, Counterparts& counterparts) const;
  /// Raises unless they are still as in `before`. It takes the GIL itself.
  void check_unchanged(const tree::Flat& before) const;
};

}  // namespace gradfuse::python
