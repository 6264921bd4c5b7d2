#include "backends/native/kernel_code.h"

namespace gradfuse::detail::native {

KernelCode emit_kernel(const KernelSource& source, const PlanOptions& options) {
  switch (source.program.ops[source.kernel.ops[0]].kind) {
    case OpKind::Transpose: return emit_transposition(source);
    case OpKind::Sort: return emit_sort(source);
    case OpKind::Factorize: return emit_factorization(source);
    case OpKind::Flow: return emit_flow(source);
    case OpKind::Filled: return {.tasks = 0};
    default:
      return source.kernel.contraction ? emit_contraction(source, options)
                                       : emit_row_kernel(source);
  }
}

}  // namespace gradfuse::detail::native
