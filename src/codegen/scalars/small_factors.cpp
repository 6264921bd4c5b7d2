// Factorisations of small matrices with no branches, so that each lane of a vector can have a
// matrix of its own. A choice of pivot is made by selects.

#include <algorithm>
#include <cmath>

#include "codegen/scalars/elements.h"

namespace gradfuse::detail::codegen {
namespace {

/// One matrix of a batch.
class SmallMatrix {
 public:
  SmallMatrix(ScalarBuilder& builder, const SmallTensor& batch, size_t number)
      : builder_(builder),
        rows_(static_cast<size_t>(hint(batch.shape[batch.shape.size() - 2]))),
        columns_(static_cast<size_t>(hint(batch.shape.back()))) {
    const auto own = std::span(batch.elements).subspan(number * rows_ * columns_, rows_ * columns_);
    elements_.assign(own.begin(), own.end());
  }

  const Scalars& elements() const { return elements_; }
  StepId& at(size_t row, size_t column) { return elements_[row * columns_ + column]; }

  void cholesky() {
    StepId is_positive = builder_.constant(bool_, true);
    for (size_t i = 0; i < rows_; ++i) {
      for (size_t j = 0; j <= i; ++j) {
        for (size_t k = 0; k < j; ++k) subtract(at(i, j), at(i, k), at(j, k));
        if (j < i) at(i, j) = builder_.apply(Prim::Div, {at(i, j), at(j, j)});
      }
      is_positive = builder_.apply(Prim::And, {is_positive, test(Prim::Less, number(0), at(i, i))});
      at(i, i) = builder_.apply(Prim::Sqrt, {at(i, i)});
      for (size_t j = 0; j < rows_; ++j)
        at(i, j) = builder_.select(is_positive, j <= i ? at(i, j) : number(0), number(NAN));
    }
  }

  /// Returns the pivots.
  Scalars lu() {
    Scalars pivots;
    for (size_t i = 0; i < rows_; ++i) {
      StepId pivot = row_number(i);
      StepId largest = builder_.apply(Prim::Abs, {at(i, i)});
      for (size_t row = i + 1; row < rows_; ++row) {
        const StepId size = builder_.apply(Prim::Abs, {at(row, i)});
        const StepId wins = test(Prim::Less, largest, size);
        pivot = builder_.select(wins, row_number(row), pivot);
        largest = builder_.select(wins, size, largest);
      }
      pivots.push_back(pivot);
      swap_rows(i, pivot);
      // Below a pivot of zero there are only zeros, which must stay so.
      const StepId divisor =
          builder_.select(test(Prim::Equal, at(i, i), number(0)), number(1), at(i, i));
      for (size_t row = i + 1; row < rows_; ++row) {
        at(row, i) = builder_.apply(Prim::Div, {at(row, i), divisor});
        for (size_t j = i + 1; j < rows_; ++j) subtract(at(row, j), at(row, i), at(i, j));
      }
    }
    return pivots;
  }

  /// Swaps row `i` with that which `pivot` names, which is no earlier one.
  void swap_rows(size_t i, StepId pivot) {
    for (size_t row = i + 1; row < rows_; ++row) {
      const StepId swaps = test(Prim::Equal, pivot, row_number(row));
      for (size_t j = 0; j < columns_; ++j) {
        const StepId upper = std::exchange(at(i, j), builder_.select(swaps, at(row, j), at(i, j)));
        at(row, j) = builder_.select(swaps, upper, at(row, j));
      }
    }
  }

  struct Triangle {
    bool is_lower, is_transposed, has_unit_diagonal;
  };

  /// Solves in place with a triangle of `a`, or of its transpose.
  void substitute(SmallMatrix& a, const Triangle& triangle) {
    for (size_t step = 0; step < rows_; ++step) {
      const size_t i = triangle.is_lower ? step : rows_ - 1 - step;
      for (size_t j = 0; j < columns_; ++j) {
        for (size_t done = 0; done < step; ++done) {
          const size_t k = triangle.is_lower ? done : rows_ - 1 - done;
          subtract(at(i, j), triangle.is_transposed ? a.at(k, i) : a.at(i, k), at(k, j));
        }
        if (!triangle.has_unit_diagonal)
          at(i, j) = builder_.apply(Prim::Div, {at(i, j), a.at(i, i)});
      }
    }
  }

  void solve(SmallMatrix& factors, std::span<const StepId> pivots, bool is_transposed) {
    for (size_t i = 0; !is_transposed && i < rows_; ++i) swap_rows(i, pivots[i]);
    for (const bool is_lower : {true, false})
      substitute(factors, {is_lower, is_transposed, is_lower != is_transposed});
    for (size_t i = rows_; is_transposed && i-- > 0;) swap_rows(i, pivots[i]);
  }

  StepId first_zero_pivot() {
    StepId first = row_number(0);
    for (size_t i = rows_; i-- > 0;)
      first = builder_.select(test(Prim::Equal, at(i, i), number(0)), row_number(i + 1), first);
    return first;
  }

 private:
  StepId number(double value) { return builder_.constant(builder_.dtype_of(elements_[0]), value); }
  StepId row_number(size_t row) { return builder_.constant(int64, static_cast<int64_t>(row)); }
  StepId test(Prim prim, StepId a, StepId b) { return builder_.map(prim, bool_, {a, b}); }
  void subtract(StepId& from, StepId a, StepId b) {
    from = builder_.apply(Prim::Sub, {from, builder_.apply(Prim::Mul, {a, b})});
  }

  ScalarBuilder& builder_;
  size_t rows_, columns_;
  Scalars elements_;
};

size_t count_matrices(const SmallTensor& batch) {
  return static_cast<size_t>(hint(product(std::span(batch.shape).first(batch.shape.size() - 2))));
}

}  // namespace

Scalars factorize_elements(ScalarBuilder& builder, const Node& node,
                           std::span<const SmallTensor> in) {
  Scalars elements, pivots;
  const auto rows = static_cast<size_t>(hint(in[0].shape.back()));
  for (size_t i = 0; i < count_matrices(in[0]); ++i) {
    SmallMatrix triangles(builder, in[node.prim == Prim::Solve ? 2 : 0], i);
    SmallMatrix result(builder, in[in.size() == 1 ? 0 : 1], i);
    if (node.prim == Prim::Cholesky) result.cholesky();
    if (node.prim == Prim::Lu) std::ranges::copy(result.lu(), std::back_inserter(pivots));
    if (node.prim == Prim::SolveLower) result.substitute(triangles, {true, false, false});
    if (node.prim == Prim::Solve)
      result.solve(triangles, std::span(in[3].elements).subspan(i * rows, rows),
                   node.as<attr::Solve>().is_transposed);
    std::ranges::copy(result.elements(), std::back_inserter(elements));
  }
  elements.insert(elements.end(), pivots.begin(), pivots.end());
  return elements;
}

Scalars first_zero_pivots(ScalarBuilder& builder, const SmallTensor& factors) {
  Scalars found;
  for (size_t i = 0; i < count_matrices(factors); ++i)
    found.push_back(SmallMatrix(builder, factors, i).first_zero_pivot());
  return found;
}

}  // namespace gradfuse::detail::codegen
