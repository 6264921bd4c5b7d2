#include "backends/cpu/kernels/kernel_code.h"

namespace gradfuse::detail::cpu {

KernelCode emit_kernel(const KernelSource& source, const PlanOptions& options) {
  if (source.kernel.form == Kernel::Form::Unrolled) return emit_unrolled_kernel(source);
  const Op& first = source.program.ops[source.kernel.ops[0]];
  switch (first.kind) {
    case OpKind::Pack: return emit_packing(source);
    case OpKind::Transpose: return emit_transposition(source);
    case OpKind::Sort: return emit_sort(source);
    case OpKind::Factorize:
      return first.prim == Prim::Cholesky || first.prim == Prim::Lu ? emit_factorization(source)
                                                                    : emit_solve(source);
    case OpKind::Attend: return emit_attention(source);
    case OpKind::Scalars: return emit_scalars(source);
    case OpKind::Filled: return {.tasks = 0};
    default:
      return source.kernel.contraction ? emit_contraction(source, options)
                                       : emit_row_kernel(source);
  }
}

}  // namespace gradfuse::detail::cpu
