#include "codegen/plan/overwriting.h"

#include <algorithm>
#include <unordered_map>

namespace gradfuse::detail::codegen {
namespace {

constexpr int64_t start = -1, end = INT64_MAX;

/// Whether a kernel does all its ops for one element before any for the next.
bool goes_element_by_element(const Program& program, const Kernel& kernel) {
  return kernel.form == Kernel::Form::Loops && kernel.columns.empty() &&
         std::ranges::all_of(kernel.ops,
                             [&](OpId id) { return program.ops[id].kind == OpKind::Map; });
}

}  // namespace

Overwriting::Overwriting(const Program& program, const Schedule& schedule, size_t inputs)
    : last_read_(inputs, {start, start}) {
  std::unordered_map<OpId, Moment> first_writes;
  for (int64_t step = 0; const Kernel& kernel : schedule.kernels) {
    const bool in_order = goes_element_by_element(program, kernel);
    for (const OpId id : kernel.ops) {
      const Op& op = program.ops[id];
      if (op.may_fail()) last_failure_ = {step, end};
      first_writes.try_emplace(program.owner(id), step, in_order ? id : start);
      for (const Read& read : op.reads) {
        // Such an op writes into memory that it lists among its reads.
        if (op.kind >= OpKind::Factorize) first_writes.try_emplace(read.source, step, start);
        if (read.source >= inputs) continue;
        const Moment now{step, in_order && is_sequential(read.view) ? id : end};
        last_read_[read.source] = std::max(last_read_[read.source], now);
      }
    }
    ++step;
  }
  for (const ProgramOutput& output : program.outputs) {
    const auto first =
        output.op ? first_writes.find(program.owner(*output.op)) : first_writes.end();
    first_write_.push_back(first == first_writes.end() ? Moment(start, start) : first->second);
  }
}

}  // namespace gradfuse::detail::codegen
