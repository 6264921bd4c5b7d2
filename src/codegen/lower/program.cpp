#include "codegen/lower/program.h"

#include <array>

#include "codegen/lower/strip_loop.h"
#include "codegen/scalars/scalar_kernel.h"

namespace gradfuse::detail::codegen {

bool Op::may_fail() const {
  return kind == OpKind::Nested || has_check() || (scalars && !scalars->program().checks.empty());
}

OpId Program::add(Op op) {
  const auto id = static_cast<OpId>(ops.size());
  owners.push_back(op.target ? owner(op.target->source) : id);
  ops.push_back(std::move(op));
  return id;
}

std::vector<OpId> Program::roots() const {
  std::vector<OpId> found = unread_checks;
  for (const ProgramOutput& output : outputs) {
    if (output.op) found.push_back(*output.op);
  }
  return found;
}

std::string describe(const Program& program, OpId id) {
  constexpr std::array kinds = {"input",     "empty",  "constant",  "size",   "index",
                                "map",       "fetch",  "join",      "reduce", "contract",
                                "update",    "scan",   "transpose", "pack",   "sort",
                                "factorize", "attend", "scalars",   "nested", "filled"};
  const Op& op = program.ops[id];
  std::string text = fmt::format("${} = {}", id, kinds[static_cast<size_t>(op.kind)]);
  if (op.prim != Prim::Alias) text += fmt::format(" {}", info(op.prim).name);
  if (op.squares) text += " of squares";
  text += fmt::format(" {}{}", op.dtype, op.space);
  if (op.scalars)
    text = fmt::format("${} = {} steps on scalars, for {} examples", id,
                       op.scalars->program().steps.size(), op.scalars->program().examples);
  if (op.strips) text = fmt::format("${} = loop over {} strips", id, op.strips->split.strips());
  for (const auto& [source, view] : op.reads) {
    text += fmt::format(", ${}{}", source, is_sequential(view) ? "" : " " + to_string(view));
  }
  return text;
}

bool Program::interleaves(OpId even, OpId odd) const {
  const Op &first = ops[even], &second = ops[odd];
  if (!first.writes_part() || !second.writes_part() || !first.target || !second.target ||
      second.target->source != even)
    return false;
  const View &a = first.target->view, &b = second.target->view;
  const View walk = coalesced(a);
  return same(a.sizes, b.sizes) && same(a.strides, b.strides) && same(a.offset + 1, b.offset) &&
         !walk.strides.empty() && is(walk.strides.back(), 2);
}

}  // namespace gradfuse::detail::codegen
