#pragma once

#include "backends/cpu/standalone/parts.h"
#include "backends/cpu/standalone/standalone.h"

namespace gradfuse::detail::cpu {

/// Generates the two functions through which a procedure is used.
class Entry {
 public:
  Entry(const Procedure& procedure, const Target& target, Parts& parts);

  loop::Function workspace_bytes() const;

  enum class Linkage : uint8_t {
    Object,  // As `emit_procedures` says. The parts are the first definitions of its object.
    Table,   // It takes a table of the buffers and then of the parts, and the workspace.
  };
  loop::Function call(Linkage linkage) const;

 private:
  struct Choice;

  Choice choose(loop::Builder& builder, const loop::Values& sizes) const;
  int64_t header_bytes() const;

  const Procedure& procedure_;
  const Parts& parts_;
  std::vector<TensorType> buffers_;
  /// For each case, its plan and the number of the part for each of its constants. A constant that
  /// the case does not use has none.
  std::vector<Plan> plans_;
  std::vector<std::vector<std::optional<size_t>>> constants_;
};

}  // namespace gradfuse::detail::cpu
