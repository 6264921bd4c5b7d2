#include <numbers>

#include "ops/loops.h"
#include "ops/random.h"
#include "ops/toolkit.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The arguments of a distribution, as `float64` in the shape of the sample.
template <size_t Count>
struct Sampler {
  Sampler(const SampleOptions& options, const std::same_as<Operand> auto&... given)
      : dtype(options.dtype.value_or(at_least_float(promoted_dtype({&given...})))),
        generator(options.generator),
        arguments{cast(given, float64)...} {
    if (is_complex(dtype)) fail<DTypeError>("needs a real dtype, but got {}", dtype);
    broadcast(arguments);
    if (options.size.empty()) return;
    check_shape(options.size);
    if (broadcast_shapes(arguments[0].shape(), options.size) != options.size)
      fail<ShapeError>("the size must be a shape that the arguments' {} broadcasts to, but got {}",
                       arguments[0].shape(), options.size);
    for (Tensor& argument : arguments) argument = broadcast_to(argument, options.size);
  }

  Tensor bits() const { return random_bits(arguments[0].shape(), generator); }

  /// For a continuous distribution.
  Tensor rounded(const Tensor& sample) const {
    if (!is_floating_point(dtype))
      fail<DTypeError>("needs a floating-point dtype, but got {}", dtype);
    return cast(sample, dtype);
  }

  DType dtype;
  std::optional<Generator> generator;
  std::array<Tensor, Count> arguments;
};

/// Uniform number `counter` of each element, whose own key is in `keys`. It is never 0 or 1.
Tensor open_fraction(const Tensor& keys, const Operand& counter) {
  return maximum(to_fraction(combine(Prim::RandomBits, keys, cast(counter, int64)), float64),
                 0x1p-54);
}

/// No method here rejects more than a quarter of its proposals, so this many turns never run out.
constexpr int64_t most_proposals = 64;

/// Each element's first accepted proposal. `propose(parameter, keys, turn)` gives whether it is
/// accepted, and the sample. An element's sample does not depend on how long the others take.
Tensor by_rejection(const Tensor& parameter, const Tensor& keys,
                    std::array<Tensor, 2> (*propose)(const Tensor&, const Tensor&, const Tensor&)) {
  const Tensors start = {constant({bool_, keys.shape()}, true),
                         constant(type_of(parameter), false)};
  return repeat_while_any(most_proposals, {detach(parameter), keys}, start,
                          [&](Inputs fixed, Inputs state, const Tensor& turn) {
                            const auto [is_accepted, sample] = propose(fixed[0], fixed[1], turn);
                            return Tensors{logical_and(state[0], logical_not(is_accepted)),
                                           where(state[0], sample, state[1])};
                          })[1];
}

/// Marsaglia and Tsang's method, for a concentration of at least 1. It gives the logarithm.
std::array<Tensor, 2> propose_gamma(const Tensor& a, const Tensor& keys, const Tensor& turn) {
  const Tensor d = a - 1.0 / 3;
  const Tensor z = special::ndtri(open_fraction(keys, 2 * turn));
  const Tensor root = z * rsqrt(9 * d), log_cube = 3 * log1p(root);
  const Tensor bound = 0.5 * square(z) + d * (log_cube - root * (3 + root * (3 + root)));
  return {log(open_fraction(keys, 2 * turn + 1)) < bound, log(d) + log_cube};
}

/// A logarithm, since the samples of a small concentration underflow.
Tensor log_gamma_sample(const Tensor& concentration, const Tensor& keys) {
  const auto formula = [](const Tensor& given, const Tensor& own_keys) {
    const Tensor a =
        if_in_range(given, logical_and(given > 0, isfinite(given)), Range::Concentration);
    const Tensor boosted = by_rejection(where(a < 1, a + 1, a), own_keys, propose_gamma);
    const Tensor sample = boosted + where(a < 1, log(open_fraction(own_keys, -1)) / a, 0);
    return apply(Prim::LogGammaSample, {a, detach(sample)});
  };
  return pointwise("gamma", formula, concentration, keys);
}

/// Hörmann's transformed rejection, for a mean of at least 10.
std::array<Tensor, 2> propose_count(const Tensor& mean, const Tensor& keys, const Tensor& turn) {
  const Tensor b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
  const Tensor u = open_fraction(keys, 2 * turn) - 0.5, v = open_fraction(keys, 2 * turn + 1);
  const Tensor margin = 0.5 - abs(u);
  const Tensor count = floor((2 * a / margin + b) * u + mean + 0.43);
  const Tensor is_sure = logical_and(margin >= 0.07, v <= 0.9277 - 3.6224 / (b - 2));
  const Tensor height = log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / square(margin) + b));
  const Tensor is_under =
      logical_and(count >= 0, height <= count * log(mean) - mean - lgamma(count + 1));
  return {logical_or(is_sure, is_under), count};
}

Tensor poisson_count(const Tensor& given, const Tensor& keys) {
  const Tensor mean =
      detach(if_in_range(given, logical_and(given >= 0, isfinite(given)), Range::MeanCount));
  // A small mean is inverted term by term. Below 10, a count beyond these terms is rarer than
  // 2^-53.
  const Tensor u = open_fraction(keys, -1);
  Tensor term = exp(-mean), share = term, count = cast(u > share, float64);
  for (int k = 1; k < 47; ++k) {
    term = term * mean * (1.0 / k);
    share = share + term;
    count = count + cast(u > share, float64);
  }
  return where(mean < 10, count, by_rejection(maximum(mean, 10), keys, propose_count));
}

/// By the inverse of the distribution function, on the side of 0 where that keeps its digits.
Tensor normal_between(const Tensor& given_low, const Tensor& high, const Tensor& keys) {
  const Tensor low = if_in_range(given_low, given_low < high, Range::Bounds);
  const Tensor mirrors = high > -low;
  // No sample lies this far from the mode, so infinite bounds can be moved in.
  constexpr double reach = 40;
  const Tensor b = minimum(where(mirrors, -low, high), reach);
  const Tensor a = maximum(where(mirrors, -high, low), detach(minimum(b, 0)) - reach);
  const Tensor u = open_fraction(keys, 0);
  // Where the shares would underflow, the tail is all but Rayleigh's.
  const Tensor is_far = b < -35;
  const Tensor near =
      special::ndtri(where(is_far, 0.5, lerp(special::ndtr(a), special::ndtr(b), u)));
  const Tensor far =
      -sqrt(where(is_far, square(b) - 2 * log(u + (1 - u) * exp((b - a) * (b + a) * 0.5)), 1));
  const Tensor sample = where(is_far, far, near);
  const Tensor inside = with_slope_of(clamp(sample, a, b), sample);
  return where(mirrors, -inside, inside);
}

}  // namespace

Tensor bernoulli(const Operand& x, const SampleOptions& options) {
  return operation("bernoulli", {x, options}, [&] {
    const Sampler<1> sampler(options, x);
    const auto formula = [](const Tensor& p, const Tensor& bits) {
      return to_fraction(bits, float64) <
             if_in_range(p, logical_and(p >= 0, p <= 1), Range::Probability);
    };
    return cast(pointwise("bernoulli", formula, sampler.arguments[0], sampler.bits()),
                sampler.dtype);
  });
}

Tensor poisson(const Operand& x, const SampleOptions& options) {
  return operation("poisson", {x, options}, [&] {
    const Sampler<1> sampler(options, x);
    return cast(
        pointwise(
            "poisson",
            [](const Tensor& mean, const Tensor& keys) { return poisson_count(mean, keys); },
            sampler.arguments[0], sampler.bits()),
        sampler.dtype);
  });
}

Tensor normal(const Operand& mean, const Operand& std, const SampleOptions& options) {
  return operation("normal", {mean, std, options}, [&] {
    const Sampler<2> sampler(options, mean, std);
    const auto& [centre, deviation] = sampler.arguments;
    const Tensor noise = randn(centre.shape(), {working_dtype(sampler.dtype), options.generator});
    return sampler.rounded(centre +
                           if_in_range(deviation, deviation >= 0, Range::Deviation) * noise);
  });
}

Tensor truncated_normal(const Operand& low, const Operand& high, const SampleOptions& options) {
  return operation("truncated_normal", {low, high, options}, [&] {
    const Sampler<2> sampler(options, low, high);
    const auto formula = [](const Tensor& a, const Tensor& b, const Tensor& keys) {
      return normal_between(a, b, keys);
    };
    return sampler.rounded(pointwise("truncated_normal", formula, sampler.arguments[0],
                                     sampler.arguments[1], sampler.bits()));
  });
}

Tensor exponential(const Operand& rate, const SampleOptions& options) {
  return operation("exponential", {rate, options}, [&] {
    const Sampler<1> sampler(options, rate);
    const auto formula = [](const Tensor& own, const Tensor& keys) {
      return -log(open_fraction(keys, 0)) / if_in_range(own, own > 0, Range::Rate);
    };
    return sampler.rounded(pointwise("exponential", formula, sampler.arguments[0], sampler.bits()));
  });
}

Tensor gamma(const Operand& concentration, const SampleOptions& options) {
  return operation("gamma", {concentration, options}, [&] {
    const Sampler<1> sampler(options, concentration);
    const Tensor sample =
        sampler.rounded(exp(log_gamma_sample(sampler.arguments[0], sampler.bits())));
    return maximum(sample, finfo(sampler.dtype).smallest_normal);
  });
}

Tensor beta(const Operand& concentration1, const Operand& concentration0,
            const SampleOptions& options) {
  return operation("beta", {concentration1, concentration0, options}, [&] {
    const Sampler<2> sampler(options, concentration1, concentration0);
    const Tensor first = log_gamma_sample(sampler.arguments[0], sampler.bits());
    return sampler.rounded(sigmoid(first - log_gamma_sample(sampler.arguments[1], sampler.bits())));
  });
}

Tensor dirichlet(const Operand& concentration, const SampleOptions& options) {
  return operation("dirichlet", {concentration, options}, [&] {
    const Sampler<1> sampler(options, concentration);
    if (sampler.arguments[0].dim() == 0)
      fail<ShapeError>("needs an axis of classes, but got one number");
    return sampler.rounded(softmax(log_gamma_sample(sampler.arguments[0], sampler.bits()), -1));
  });
}

Tensor rand_like(const Operand& x, const RandomOptions& options) {
  return operation("rand_like", {x, options}, [&] {
    const Tensor model = x.tensor();
    return rand(model.shape(), {options.dtype.value_or(model.dtype()), options.generator});
  });
}

Tensor randn_like(const Operand& x, const RandomOptions& options) {
  return operation("randn_like", {x, options}, [&] {
    const Tensor model = x.tensor();
    return randn(model.shape(), {options.dtype.value_or(model.dtype()), options.generator});
  });
}

Tensor randint_like(const Operand& x, const Dim& low, const Dim& high,
                    const RandomOptions& options) {
  return operation("randint_like", {x, low, high, options}, [&] {
    const Tensor model = x.tensor();
    return randint(low, high, model.shape(),
                   {options.dtype.value_or(model.dtype()), options.generator});
  });
}

}  // namespace gradfuse
