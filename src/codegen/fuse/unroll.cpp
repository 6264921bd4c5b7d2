#include <algorithm>

#include "codegen/fuse/fusion.h"

// Merges runs of tiny kernels, such as a chain of products of 3 x 3 matrices, into one kernel with
// no loops. Its ops need not fit one loop nest, but all their sizes and strides must be fixed.

namespace gradfuse::detail::codegen {
namespace {

using Limits = TargetPolicy::Unrolling;

/// About how many instructions the op takes when unrolled, or nothing if it cannot be unrolled.
std::optional<int64_t> unrolled_cost(const Program& program, const Op& op, const Limits& limits) {
  const bool computes = op.kind == OpKind::Map ||
                        (op.kind == OpKind::Transpose && op.reads.size() == 1) ||
                        op.kind == OpKind::Reduce;
  const bool multiplies = op.kind == OpKind::Contract && op.reads.size() == 2 &&
                          op.form == ProductForm::Panels &&
                          program.ops[op.reads[1].source].kind != OpKind::Pack;
  // The parts of a long concatenation share one kernel's code as they are, for any number of them.
  const bool places =
      op.kind == OpKind::Update && op.reads.size() == 1 && op.prim == Prim::Alias &&
      op.column_axes == 0 && op.target &&
      hint(program.ops[program.owner(op.target->source)].rows()) <= limits.most_terms;
  if (!(computes || multiplies || places) || op.has_check() || op.chunked_columns ||
      (op.target && has_symbols(op.target->view)) ||
      std::ranges::any_of(op.reads, [](const Read& read) { return has_symbols(read.view); }))
    return std::nullopt;
  const int64_t elements = hint(op.rows());
  const int64_t terms = hint(multiplies ? op.reads[0].view.sizes.back() : op.columns());
  if (elements < 1 || elements > limits.most_elements || terms < 1 ||
      terms > limits.most_terms / elements)
    return std::nullopt;
  return hint(divide_up(elements, limits.elements_per_instruction)) * terms *
         (info(op.prim).cost + 1);
}

std::optional<int64_t> unrolled_cost(const Program& program, const Kernel& kernel,
                                     const Limits& limits) {
  int64_t total = 0;
  for (const OpId id : kernel.ops) {
    const std::optional<int64_t> cost = unrolled_cost(program, program.ops[id], limits);
    if (!cost) return std::nullopt;
    total += *cost;
  }
  return total;
}

}  // namespace

void unroll_small_kernels(const Program& program, Schedule& schedule, const TargetPolicy& policy) {
  const Limits& limits = policy.unrolling;
  std::vector<Kernel> kernels, run;
  int64_t total = 0;
  const auto end_run = [&] {
    if (run.size() >= limits.least_kernels) {
      Kernel whole{.ops = {}, .form = Kernel::Form::Unrolled};
      for (const Kernel& kernel : run)
        whole.ops.insert(whole.ops.end(), kernel.ops.begin(), kernel.ops.end());
      std::ranges::sort(whole.ops);
      whole.ops.erase(std::ranges::unique(whole.ops).begin(), whole.ops.end());
      run = {std::move(whole)};
    }
    std::ranges::move(run, std::back_inserter(kernels));
    run.clear();
    total = 0;
  };
  const size_t count = schedule.kernels.size();
  for (Kernel& kernel : schedule.kernels) {
    const std::optional<int64_t> cost = unrolled_cost(program, kernel, limits);
    if (!cost || total + *cost > limits.most_cost) end_run();
    total += cost.value_or(0);
    (cost ? run : kernels).push_back(std::move(kernel));
  }
  end_run();
  schedule.kernels = std::move(kernels);
  if (schedule.kernels.size() < count) find_stored_ops(program, schedule);
}

}  // namespace gradfuse::detail::codegen
