#include "ops/fft/stages.h"

#include <numbers>

#include "ops/toolkit.h"

namespace gradfuse::detail::complex_parts {

namespace {

using Terms = std::vector<Parts>;

/// A prime up to this gets a stage of its own, whose work for each element grows with it.
constexpr int64_t largest_prime_radix = 31;
/// Small factors share a stage up to this radix. A larger one spills registers, and measured
/// slower.
constexpr int64_t largest_radix = 8;
/// The rows that are transformed side by side. Twice as many would not stay in the first cache.
constexpr int64_t side_by_side = 8;
/// A stage of a single row needs this many neighbours in memory to fill its vectors.
constexpr int64_t shortest_run = 16;

int64_t smallest_factor(int64_t n) {
  for (int64_t factor = 2; factor * factor <= n; ++factor) {
    if (n % factor == 0) return factor;
  }
  return n;
}

/// `x exp(-2 pi i k / n)`. A multiple of a quarter turn takes no product.
Parts turned(const Parts& x, size_t k, size_t n) {
  if (k == 0) return x;
  if (4 * k >= n) return turned(x, 4 * k - n, 4 * n).over_i();
  if (8 * k == n) return (x + x.over_i()) * (std::numbers::sqrt2 / 2);
  const double angle = 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(n);
  return x * std::cos(angle) + x.over_i() * std::sin(angle);
}

/// For an odd number of terms. Results `k` and `n - k` share their products.
Terms odd_butterfly(const Terms& x) {
  const size_t n = x.size();
  Terms sums, differences, y(n, x[0]);
  for (size_t j = 1; 2 * j < n; ++j) {
    sums.push_back(x[j] + x[n - j]);
    differences.push_back(x[j] - x[n - j]);
    y[0] = y[0] + sums.back();
  }
  for (size_t k = 1; 2 * k < n; ++k) {
    Parts even = x[0], odd;
    for (size_t j = 1; 2 * j < n; ++j) {
      const double angle =
          2 * std::numbers::pi * static_cast<double>(j * k % n) / static_cast<double>(n);
      even = even + sums[j - 1] * std::cos(angle);
      const Parts term = differences[j - 1] * std::sin(angle);
      odd = j == 1 ? term : odd + term;
    }
    y[k] = even + odd.over_i();
    y[n - k] = even - odd.over_i();
  }
  return y;
}

/// The transform of a few terms, unrolled.
Terms butterfly(const Terms& x) {
  const size_t n = x.size();
  if (n == 2) return {x[0] + x[1], x[0] - x[1]};
  const auto radix = static_cast<size_t>(smallest_factor(static_cast<int64_t>(n)));
  if (radix == n) return odd_butterfly(x);
  const size_t rest = n / radix;
  std::vector<Terms> columns(radix);
  for (size_t p = 0; p < rest; ++p) {
    Terms group;
    for (size_t j = 0; j < radix; ++j) group.push_back(x[p + j * rest]);
    for (size_t k = 0; const Parts& term : butterfly(group)) {
      columns[k].push_back(turned(term, k * p, n));
      ++k;
    }
  }
  Terms y(n);
  for (size_t k = 0; k < radix; ++k) {
    for (size_t later = 0; const Parts& term : butterfly(columns[k])) y[k + radix * later++] = term;
  }
  return y;
}

/// The radix of each stage: as few as possible, and as even. It is empty if a prime is too large.
std::vector<int64_t> radices_of(int64_t n) {
  std::vector<int64_t> primes;
  for (; n > 1; n /= primes.back()) primes.push_back(smallest_factor(n));
  if (primes.back() > largest_prime_radix) return {};
  for (size_t count = 1;; ++count) {
    std::vector<int64_t> radices(count, 1);
    bool fits = true;
    for (size_t i = primes.size(); i-- > 0;) {
      int64_t& least = *std::ranges::min_element(radices);
      fits = fits && (least == 1 || least * primes[i] <= largest_radix);
      least *= primes[i];
    }
    if (fits) return radices;
  }
}

Parts reshaped(const Parts& x, const Shape& shape) {
  return x.each([&](const Tensor& part) { return with_shape(part, shape); });
}

/// One step of Stockham's method, which needs no reordering afterwards. It takes the highest digit
/// of the index along `from`, and makes the highest one of the frequency along `to`.
Parts stage(const Parts& x, int64_t radix, size_t from, size_t to) {
  const int64_t length = hint(x.re.shape()[from]), rest = length / radix;
  Terms terms;
  for (int64_t j = 0; j < radix; ++j)
    terms.push_back(x.each([&](const Tensor& part) { return sliced(part, from, j * rest, rest); }));
  terms = butterfly(terms);
  if (rest > 1) {
    const Shape table = {radix, rest};
    const Parts twiddles =
        roots_of_unity(positions_along(table, 0) * positions_along(table, 1), length, x.re.dtype());
    for (size_t k = 1; k < terms.size(); ++k) {
      terms[k] = terms[k] * twiddles.each([&](const Tensor& part) {
        return along_axis(sliced(part, 0, k, 1), terms[k].re.shape(), from);
      });
    }
  }
  Tensors re, im;
  for (const Parts& term : terms) {
    re.push_back(term.re);
    im.push_back(term.im);
  }
  return {joined(re, to), joined(im, to)};
}

/// Swaps axes 1 and 2, and not only as a view: merging them makes a backend move the elements.
Parts turned_in_memory(const Parts& x) {
  return x.each([](const Tensor& part) {
    const Tensor turned = transpose(part, 1, 2);
    return with_shape(apply(Prim::Barrier, {flatten(turned, 1)}), turned.shape());
  });
}

/// Transforms the rows of a matrix, with a group of them in the lanes of each vector. Every stage
/// then fills its vectors, and a group stays in the cache through all of them.
Parts in_groups(const Parts& x) {
  const Dim rows = x.re.size(0), n = x.re.size(1), groups = divide_up(rows, side_by_side);
  const Parts filled =
      x.each([&](const Tensor& part) { return padded(part, 0, 0, groups * side_by_side - rows); });
  const Parts spectra = transform(turned_in_memory(reshaped(filled, {groups, side_by_side, n})), 1);
  return spectra.each([&](const Tensor& part) {
    return sliced(with_shape(transpose(part, 1, 2), {groups * side_by_side, n}), 0, 0, rows);
  });
}

/// The shortest length from `least` on with no prime above 5.
int64_t smooth_length(int64_t least) {
  int64_t best = INT64_MAX;
  for (int64_t fives = 1; fives < 5 * least; fives *= 5) {
    for (int64_t odd = fives; odd < 3 * least; odd *= 3) {
      int64_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

/// Bluestein's method, which writes a transform of any length as a convolution with a chirp.
Parts by_convolution(const Parts& x, size_t axis) {
  const int64_t n = hint(x.re.shape()[axis]), length = smooth_length(2 * n - 1);
  const auto along = [&](const Parts& vector, const Parts& model) {
    return vector.each(
        [&](const Tensor& part) { return along_axis(part, model.re.shape(), axis); });
  };
  const Parts chirp = roots_of_unity(square(positions_along(n, 0)), 2 * n, x.re.dtype());
  const Parts filter = chirp.conjugate().each([&](const Tensor& part) {
    return joined(
        std::array{padded(part, 0, 0, length - 2 * n + 1), flipped(sliced(part, 0, 1, n - 1), 0)},
        0);
  });
  const Parts spectrum = transform((x * along(chirp, x)).each([&](const Tensor& part) {
    return padded(part, axis, 0, length - n);
  }),
                                   axis);
  const Parts response = transform(filter, 0) * (1 / static_cast<double>(length));
  const Parts sums = swapped(transform(swapped(spectrum * along(response, spectrum)), axis));
  return sums.each([&](const Tensor& part) { return sliced(part, axis, 0, n); }) * along(chirp, x);
}

}  // namespace

Parts roots_of_unity(const Tensor& k, int64_t period, DType dtype) {
  const Tensor turns = cast(k, float64);
  const auto whole = static_cast<double>(period);
  const Tensor angle =
      (turns - round(turns * (1 / whole)) * whole) * (-2 * std::numbers::pi / whole);
  return {cast(cos(angle), dtype), cast(sin(angle), dtype)};
}

Parts transform(const Parts& x, size_t axis) {
  const Shape& shape = x.re.shape();
  const int64_t n = hint(shape[axis]);
  if (n == 1) return x;
  const Dim outer = product(std::span(shape).first(axis)),
            inner = product(std::span(shape).subspan(axis + 1));
  if (is(inner, 1) && hint(outer) >= side_by_side)
    return reshaped(in_groups(reshaped(x, {outer, n})), shape);
  const std::vector<int64_t> radices = radices_of(n);
  if (radices.empty()) return by_convolution(x, axis);
  // The two middle axes have the frequencies so far and the indices that are left. They change
  // places when the second would give too short a run.
  Parts y = reshaped(x, {outer, 1, n, inner});
  size_t from = 2;
  int64_t left = n;
  for (const int64_t radix : radices) {
    if (from == 2 && hint(inner) < side_by_side && left / radix < shortest_run &&
        n / left > left / radix) {
      y = turned_in_memory(y);
      from = 1;
    }
    y = stage(y, radix, from, 3 - from);
    left /= radix;
  }
  return reshaped(y, shape);
}

}  // namespace gradfuse::detail::complex_parts
