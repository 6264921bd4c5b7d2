#pragma once

#include <gradfuse/status.h>

#include "backends/cpu/options.h"
#include "codegen/llvm/machine_code.h"
#include "ir/graph.h"

/// Code that runs on one thread in its caller's memory, and needs nothing of this library. The
/// kernels are those of any plan, but what calls them is generated too.
namespace gradfuse::detail::cpu {

/// A function of row-major buffers.
struct Procedure {
  struct Case {
    /// It takes the procedure's inputs and then `constants`, and has no closed calls.
    Graph graph;
    Tensors constants;
    std::vector<Guard> guards;
  };

  Shape symbols;
  std::vector<TensorType> inputs, outputs;
  /// The first whose guards hold is run.
  std::vector<Case> cases;
};

/// For each name, an object that defines these C functions, where sizes are the symbols:
///
///     int NAME(inputs..., outputs..., sizes..., void* workspace)
///     size_t NAME_workspace_bytes(sizes...)
///
/// The first returns a `Status`, and the second 0 for sizes that no case takes.
std::string emit_procedures(std::span<const std::pair<std::string, Procedure>> procedures,
                            const Target& target);

/// A procedure with no symbols, in this process.
class LoadedProcedure {
 public:
  explicit LoadedProcedure(const Procedure& procedure);

  size_t workspace_bytes() const { return workspace_bytes_; }
  /// A template for the table that `run` takes. The caller copies it, and puts the addresses of the
  /// inputs and then the outputs in its first entries.
  const std::vector<const void*>& table() const { return table_; }
  Status run(const void* const* table, void* workspace) const noexcept;

 private:
  std::vector<std::shared_ptr<const MachineCode>> code_;
  std::vector<Tensor> constants_;
  std::vector<const void*> table_;
  size_t workspace_bytes_ = 0;
};

}  // namespace gradfuse::detail::cpu
