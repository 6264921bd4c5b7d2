#include "core/sizes/symbolic_real.h"

#include <cmath>

#include "core/sizes/symbolic.h"

namespace gradfuse {

using namespace detail;

namespace {

/// A loop can build an expression of any length, and the functions that walk one are recursive.
/// So a longer expression specialises its sizes and becomes a plain number.
constexpr int64_t most_real_parts = 1000;

double compute_real(RealOperation operation, double a, double b) {
  switch (operation) {
    case RealOperation::Add: return a + b;
    case RealOperation::Subtract: return a - b;
    case RealOperation::Multiply: return a * b;
    case RealOperation::Divide: return a / b;
    default: return std::pow(a, b);
  }
}

int64_t parts_of(const SymbolicReal& real) {
  return real.is_symbolic() ? expression_of(real)->parts : 0;
}

}  // namespace

SymbolicReal::SymbolicReal(const Dim& size) : SymbolicReal(hint(size)) {
  if (size.is_symbolic())
    state_.expression = std::make_shared<const RealExpression>(RealExpression{size});
}

double SymbolicReal::specialize() const {
  if (!is_symbolic()) return state_.value;
  if (const auto* step = std::get_if<RealExpression::Step>(&state_.expression->form)) {
    step->left.specialize();
    step->right.specialize();
  } else {
    std::get<Dim>(state_.expression->form).specialize();
  }
  return state_.value;
}

SymbolicReal detail::combine_reals(RealOperation operation, const SymbolicReal& a,
                                   const SymbolicReal& b) {
  const int64_t parts = parts_of(a) + parts_of(b);
  if (parts == 0 || parts >= most_real_parts)
    return SymbolicReal(compute_real(operation, a.specialize(), b.specialize()));
  SymbolicReal result(compute_real(operation, hint(a), hint(b)));
  Access::state(result).expression = std::make_shared<const RealExpression>(
      RealExpression{RealExpression::Step{operation, a, b}, parts + 1});
  return result;
}

bool detail::is_known_positive(const SymbolicReal& real) {
  if (!(hint(real) > 0)) return false;
  if (!real.is_symbolic()) return true;
  const auto& form = expression_of(real)->form;
  if (const Dim* size = std::get_if<Dim>(&form)) return is_symbol(*size) || *size > 0;
  const auto& [operation, left, right] = std::get<RealExpression::Step>(form);
  if (operation == RealOperation::Subtract || !is_known_positive(left)) return false;
  return operation == RealOperation::Power || is_known_positive(right);
}

}  // namespace gradfuse
