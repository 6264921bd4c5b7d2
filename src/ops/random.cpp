#include "ops/random.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/random.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/sorting.h>

#include <array>
#include <cmath>
#include <numbers>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/toolkit.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"
#include "runtime/draws.h"

namespace gradfuse {

using namespace detail;

// These formulas must never change, or a seed would give different numbers. docs/tensors.md states
// them.

namespace {

/// Element `i` of draw `d` is `threefry(threefry(seed, d), i)`. The inputs are the seed, the first
/// draw, and a vector of the result's type.
Tensor bits_of_draw(Inputs in, int later) {
  const Shape& shape = in[2].shape();
  const Tensor key = apply(Prim::RandomBits, {in[0], in[1] + later});
  return apply(Prim::RandomBits, {broadcast_to(key, shape), positions_along(shape, 0)});
}

Tensor plain_bits(Inputs in, Settings) { return bits_of_draw(in, 0); }

Tensor uniform(Inputs in, Settings) { return to_fraction(bits_of_draw(in, 0), in[2].dtype()); }

/// The Box-Muller transform.
Tensor normal_numbers(Inputs in, Settings) {
  const auto fraction = [&](int draw) {
    return to_fraction(bits_of_draw(in, draw), working_dtype(in[2].dtype()));
  };
  return cast(sqrt(-2 * log(1 - fraction(0))) * cos(2 * std::numbers::pi * fraction(1)),
              in[2].dtype());
}

Tensor draw(CompositeBody body, int draws, const TensorType& type,
            const std::optional<Generator>& generator) {
  check_shape(type.shape);
  const auto [seed, first] = reserve_draws(generator.value_or(default_generator()), draws);
  const Tensor model = constant({type.dtype, type.numel()}, false);
  return with_shape(composite("random", body, {seed, first, model}), type.shape);
}

DType floating_dtype(const RandomOptions& options) {
  const DType dtype = options.dtype.value_or(get_default_dtype());
  if (!is_floating_point(dtype))
    fail<DTypeError>("needs a floating-point dtype, but got {}", dtype);
  return dtype;
}

Tensor draw_complex(Tensor (*draw_real)(const Shape&, const RandomOptions&, Location), Shape shape,
                    const RandomOptions& options) {
  shape.push_back(2);
  return view_as_complex(
      draw_real(shape, {to_real(options.dtype.value_or(complex64)), options.generator}, {}));
}

/// The dtype for integers from `low` to `high`, both included.
DType integer_dtype(const RandomOptions& options, const Dim& low, const Dim& high) {
  const DType dtype = options.dtype.value_or(int64);
  if (dtype == int64) return dtype;
  // A float holds the integers up to a power of two, and that one too.
  const int64_t highest =
      is_floating_point(dtype)
          ? int64_t{1} << info(dtype).digits
          : static_cast<int64_t>(std::min<uint64_t>(highest_integer(dtype), INT64_MAX));
  if (low < (is_floating_point(dtype) ? -highest : lowest_integer(dtype)) || high > highest) {
    fail<DTypeError>("the dtype must hold the integers from {} to {}, but got {}", low, high,
                     dtype);
  }
  return dtype;
}

}  // namespace

Tensor detail::to_fraction(const Tensor& bits, DType dtype) {
  // Multiplying wraps, which moves the low bits to the top and leaves a signed fraction.
  const Tensor top = cast(bits * (int64_t{1} << (64 - info(dtype).digits)), working_dtype(dtype));
  return cast(top * 0x1p-64 + 0.5, dtype);
}

Tensor detail::random_bits(const Shape& shape, const std::optional<Generator>& generator) {
  return draw(plain_bits, 1, {int64, shape}, generator);
}

Tensor rand(const Shape& shape, const RandomOptions& options, Location where) {
  return operation("rand", {where, shape, options}, [&] {
    if (options.dtype && is_complex(*options.dtype)) return draw_complex(rand, shape, options);
    return draw(uniform, 1, {floating_dtype(options), shape}, options.generator);
  });
}

Tensor randn(const Shape& shape, const RandomOptions& options, Location where) {
  return operation("randn", {where, shape, options}, [&] {
    if (options.dtype && is_complex(*options.dtype))
      return draw_complex(randn, shape, options) * (std::numbers::sqrt2 / 2);
    return draw(normal_numbers, 2, {floating_dtype(options), shape}, options.generator);
  });
}

Tensor randint(const Dim& low, const Dim& high, const Shape& shape, const RandomOptions& options,
               Location where) {
  return operation("randint", {where, low, high, shape, options}, [&] {
    if (low >= high) fail("low must be below high, but got {} and {}", low, high);
    const DType dtype = integer_dtype(options, low, high - 1);
    if (int64_t span = 0;
        __builtin_sub_overflow(hint(high), hint(low), &span) || hint(low) == INT64_MIN) {
      fail("low and high - low must be below 2^63 in magnitude, but got {} and {}", low, high);
    }
    const Dim range = high - low;
    return cast(remainder(random_bits(shape, options.generator), range) + low, dtype);
  });
}

Tensor randperm(const Dim& n, const RandomOptions& options, Location where) {
  return operation("randperm", {where, n, options}, [&] {
    const DType dtype = integer_dtype(options, 0, n - 1);
    return cast(argsort(rand(n, {float64, options.generator})), dtype);
  });
}

Tensor multinomial(const Operand& weights, const Dim& num_samples,
                   const MultinomialOptions& options) {
  return operation("multinomial", {weights, num_samples, options}, [&] {
    const Tensor given = weights.tensor();
    require_floating(given);
    if (given.dim() < 1 || given.dim() > 2 || is_zero(given.size(-1))) {
      fail<ShapeError>("needs a vector or a matrix with at least one class, but got {}",
                       type_of(given));
    }
    if (num_samples < 1 || (!options.replacement && num_samples > given.size(-1))) {
      fail<ShapeError>("needs at least one sample, and without replacement at most {}, but got {}",
                       given.size(-1), num_samples);
    }
    const ReduceOptions kept{.keepdim = true};
    Tensor shares = cast(detach(given), float64);
    const Tensor too_few =
        sum(shares > 0, -1, {.keepdim = true}) < (options.replacement ? Dim(1) : num_samples);
    const Tensor valid = all(logical_and(shares >= 0, isfinite(shares)), -1, kept);
    shares =
        unless_faulty(shares, logical_or(too_few, logical_not(valid)), CheckRole::Probabilities);
    shares = shares / amax(shares, -1, kept);

    Shape shape = given.shape();
    if (!options.replacement) {
      // Each class gets a random waiting time, exponentially distributed with its weight as the
      // rate. Taking those with the shortest waits is the same as sampling without replacement.
      const Tensor wait = -log1p(-rand(shape, {float64, options.generator}));
      return topk(where(shares > 0, log(shares) - log(wait), -HUGE_VAL), num_samples).indices;
    }
    shape.back() = num_samples;
    // The running sums are integers, so that rounding can never give a class with no weight an
    // interval of its own. Each share is at most 1, so this scale keeps the total within about
    // 2^62.
    const Tensor ends =
        cumsum(cast(shares * (0x1p62 / cast(Operand(given.size(-1)), float64)), int64), -1);
    const Tensor total = narrow(ends, -1, given.size(-1) - 1, 1);
    const Tensor points =
        cast(rand(shape, {float64, options.generator}) * cast(total, float64), int64);
    return searchsorted(ends, minimum(points, total - 1), {.right = true});
  });
}

}  // namespace gradfuse
