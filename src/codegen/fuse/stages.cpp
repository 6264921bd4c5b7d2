#include <algorithm>

#include "codegen/fuse/fusion.h"

namespace gradfuse::detail::codegen {

std::map<OpId, int> assign_stages(const Program& program, const Kernel& kernel) {
  std::map<OpId, int> stages;
  for (const OpId id : kernel.ops) {
    int stage = 0;
    for (const Read& read : program.ops[id].reads) {
      if (!kernel.has(read.source)) continue;
      const bool reduced = program.ops[read.source].kind == OpKind::Reduce;
      stage = std::max(stage, stages[read.source] + (reduced ? 1 : 0));
    }
    stages[id] = kernel.is_wide(program.ops[id]) ? stage | 1 : stage;
  }
  // A wide map waits for its first use, so that less has to be kept between passes.
  std::map<OpId, int> first_use;
  for (size_t i = kernel.ops.size(); i-- > 0;) {
    const OpId id = kernel.ops[i];
    const Op& op = program.ops[id];
    if (op.column_axes == 0 && kernel.is_wide(op) && first_use.contains(id)) {
      stages[id] = first_use[id];
    }
    for (const Read& read : op.reads) {
      int& use = first_use.try_emplace(read.source, stages[id]).first->second;
      use = std::min(use, stages[id]);
    }
  }
  return stages;
}

}  // namespace gradfuse::detail::codegen
