#include "ops/linalg/matrices.h"
#include "ops/loops.h"
#include "ops/toolkit.h"

namespace gradfuse::linalg {

using namespace detail;

namespace {

/// The Taylor series of `exp(x) - 1` to degree 19, in seven products. For a norm up to 1 that is
/// exact in `float64`.
Tensor exponential_series(const Tensor& x) {
  constexpr int block = 4, blocks = 5;
  std::vector<Tensor> powers = {identity_like(x), x};
  while (powers.size() <= block) powers.push_back(matmul(powers.back(), x));
  Tensor total;
  for (int first = block * (blocks - 1); first >= 0; first -= block) {
    if (total.defined()) total = matmul(total, powers.back());
    for (size_t k = block; k-- > (first == 0 ? 1 : 0);) {
      const Tensor term = powers[k] * (1 / std::tgamma(first + static_cast<double>(k) + 1));
      total = total.defined() ? total + term : term;
    }
  }
  return total;
}

/// A matrix whose norm needs more gives NaNs.
constexpr int64_t most_squarings = 64;

/// Squares `rest + diag(ones)`, and gives those two parts. An element of the diagonal keeps its 1
/// apart until it falls below a half, so that a slow rate is not rounded away beside a fast one.
Tensors squared(const Tensor& rest, const Tensor& ones) {
  const Tensor next = matmul(rest, rest) + (unsqueeze(ones, -1) + unsqueeze(ones, -2)) * rest;
  const Tensor moved = where(real(diagonal_of(detach(next))) < -0.5, ones, 0);
  return {next + identity_like(next) * unsqueeze(moved, -1), ones - moved};
}

/// Each matrix is halved until its norm is at most 1, and its exponential squared as often.
Tensor exponential_of(Inputs in, Settings) {
  const Tensor sums = sum(abs(detach(in[0])), -2);
  const Tensor needed = ceil(log2(maximum(amax(sums, -1), 1)));
  const Tensor halvings = per_matrix(where(needed <= most_squarings, needed, NAN));
  const Tensors start = {halvings > 0, exponential_series(in[0] * exp2(-halvings)),
                         constant(type_of(sums), true)};
  const Tensors end = repeat_while_any(
      most_squarings, {halvings}, start, [](Inputs count, Inputs state, const Tensor& turn) {
        const Tensors next = squared(where(state[0], state[1], 0), state[2]);
        return Tensors{count[0] > turn + 1, where(state[0], next[0], state[1]), next[1]};
      });
  return end[1] + identity_like(in[0]) * unsqueeze(end[2], -1);
}

}  // namespace

Tensor matrix_exp(const Operand& a) {
  return operation("matrix_exp", {a}, [&] {
    const Tensor matrices = square_matrices(a);
    return is_zero(matrices.size(-1)) ? apply(Prim::Alias, {matrices})
                                      : composite("matrix_exp", exponential_of, {matrices});
  });
}

Tensor matrix_power(const Operand& a, int64_t n) {
  return operation("matrix_power", {a, n}, [&] {
    Tensor base = n < 0 ? inv(a) : a.tensor();
    if (base.dim() < 2 || base.size(-1) != base.size(-2))
      fail<ShapeError>("needs square matrices, but got {}", type_of(base));
    if (n == 0) return where(false, base, identity_like(base));
    Tensor result;
    for (; n != 0; n /= 2) {
      if (n % 2 != 0) result = result.defined() ? matmul(result, base) : apply(Prim::Alias, {base});
      if (n / 2 != 0) base = matmul(base, base);
    }
    return result;
  });
}

}  // namespace gradfuse::linalg
