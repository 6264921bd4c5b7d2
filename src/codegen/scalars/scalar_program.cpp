#include "codegen/scalars/scalar_program.h"

#include <algorithm>

#include "core/number.h"
#include "ir/constants.h"

namespace gradfuse::detail::codegen {
namespace {

using enum ScalarStep::Kind;

}  // namespace

std::vector<bool> ScalarProgram::live_steps() const {
  std::vector<bool> live(steps.size());
  for (const Scalars& elements : results) {
    for (const StepId id : elements) live[id] = true;
  }
  for (size_t id = steps.size(); id-- > 0;) {
    if (steps[id].prim == Prim::CheckIndex) live[id] = true;
    if (!live[id]) continue;
    for (const StepId operand : steps[id].operands) live[operand] = true;
  }
  return live;
}

StepId ScalarBuilder::add(ScalarStep step) {
  Key key{static_cast<int64_t>(step.kind) << 16 | static_cast<int64_t>(step.dtype) << 8 |
              static_cast<int64_t>(step.prim),
          step.kind == Constant ? bits_of(step.value) : step.position,
          int64_t{step.input} << 8 | step.axis};
  for (const StepId operand : step.operands) key.push_back(operand);
  const auto [entry, is_new] = known_.try_emplace(key, static_cast<StepId>(program_.steps.size()));
  if (!is_new) return entry->second;
  const auto idle = [&](size_t operand) -> bool { return is_idle_[step.operands[operand]]; };
  const Prim prim = step.prim;
  bool is_idle = step.kind == Constant && to_double(step.value) == 0;
  if (step.kind == MultiplyAdd) is_idle = (idle(0) || idle(1)) && idle(2);
  if (prim == Prim::Mul) is_idle = idle(0) || idle(1);
  if (prim == Prim::Add || prim == Prim::Sub) is_idle = idle(0) && idle(1);
  if (prim == Prim::Neg || prim == Prim::Div || prim == Prim::Cast) is_idle = idle(0);
  if (prim == Prim::Where) is_idle = idle(1) && idle(2);
  is_idle_.push_back(is_idle);
  program_.steps.push_back(std::move(step));
  return entry->second;
}

StepId ScalarBuilder::constant(DType dtype, const Number& value) {
  return add({.kind = Constant, .dtype = dtype, .value = convert(value, dtype)});
}

const Number* ScalarBuilder::value_of(StepId id) const {
  return program_.steps[id].kind == Constant ? &program_.steps[id].value : nullptr;
}

bool ScalarBuilder::equals(StepId id, double value) const {
  return value_of(id) && same(*value_of(id), convert(value, dtype_of(id)));
}

std::optional<Number> ScalarBuilder::evaluate(Prim prim,
                                              const SmallVector<StepId, 3>& operands) const {
  if (!std::ranges::all_of(operands, [&](StepId id) { return value_of(id); })) return std::nullopt;
  return fold_constants(prim, dtype_of(operands[0]), *value_of(operands[0]),
                        *value_of(operands.back()));
}

std::optional<StepId> ScalarBuilder::fold(Prim prim, DType dtype,
                                          const SmallVector<StepId, 3>& operands) {
  const StepId a = operands[0];
  const StepId b = operands.back();
  if (const std::optional<Number> value = evaluate(prim, operands)) return constant(dtype, *value);
  if (prim == Prim::Where && (value_of(a) || operands[1] == b))
    return equals(a, 1) ? operands[1] : b;
  if (prim == Prim::Cast && dtype_of(a) == dtype) return a;
  if ((prim == Prim::Mul || prim == Prim::Div) && equals(b, 1)) return a;
  if (prim == Prim::Mul && equals(a, 1)) return b;
  // Only a negative zero leaves every float as it is. As an integer, it is 0.
  if ((prim == Prim::Add && equals(b, -0.0)) || (prim == Prim::Sub && equals(b, 0))) return a;
  if (prim == Prim::Add && equals(a, -0.0)) return b;
  return std::nullopt;
}

StepId ScalarBuilder::map(Prim prim, DType dtype, SmallVector<StepId, 3> operands) {
  if (const std::optional<StepId> folded = fold(prim, dtype, operands)) return *folded;
  if (prim == Prim::Add || prim == Prim::Mul) std::ranges::sort(operands);
  return add({Map, dtype, prim, std::move(operands)});
}

StepId ScalarBuilder::apply(Prim prim, const SmallVector<StepId, 3>& operands) {
  return map(prim, dtype_of(operands.back()), operands);
}

StepId ScalarBuilder::reduce(Prim combine, DType dtype, Scalars terms) {
  // Floats are summed and multiplied in `float64`, as in any other kernel.
  const bool widens = is_floating_point(dtype) && (combine == Prim::Add || combine == Prim::Mul);
  const DType wide = widens ? float64 : dtype;
  if (combine == Prim::Add) {
    Scalars ordered = {constant(wide, false)};
    for (const bool idle : {true, false})
      std::ranges::copy_if(terms, std::back_inserter(ordered),
                           [&](StepId id) { return is_idle_[id] == idle; });
    terms = std::move(ordered);
  }
  StepId total = map(Prim::Cast, wide, {terms[0]});
  for (const StepId term : std::span(terms).subspan(1))
    total = apply(combine, {total, map(Prim::Cast, wide, {term})});
  return map(Prim::Cast, dtype, {total});
}

StepId ScalarBuilder::dot(DType dtype, std::span<const std::array<StepId, 2>> pairs) {
  StepId total = constant(dtype, false);
  for (const bool idle : {true, false}) {
    for (auto [a, b] : pairs) {
      if ((is_idle_[a] || is_idle_[b]) != idle) continue;
      if (a > b) std::swap(a, b);
      const bool folds = (value_of(a) && value_of(b)) || equals(a, 1) || equals(b, 1);
      total = folds ? apply(Prim::Add, {total, apply(Prim::Mul, {a, b})})
                    : add({MultiplyAdd, dtype, Prim::Alias, {a, b, total}});
    }
  }
  return total;
}

}  // namespace gradfuse::detail::codegen
