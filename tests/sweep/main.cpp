// Measures the worst error of each math function, and fails if one is above its limit. The argument
// is the distance between the `float32` bit patterns that are tried: 1 tries them all.

#include <gradfuse/gradfuse.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <future>
#include <iomanip>
#include <iostream>
#include <limits>
#include <numbers>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "functions.h"

namespace {

template <class T, class Exact>
double error_in_ulp(T got, Exact wanted, double least) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(got) || std::isnan(wanted))
    return std::isnan(got) == std::isnan(wanted) ? 0 : HUGE_VAL;
  const auto rounded = static_cast<T>(wanted);
  if (got == rounded && (std::isinf(got) || (wanted == 0 && least == 0)))
    return std::signbit(got) == std::signbit(rounded) ? 0 : HUGE_VAL;
  // An infinity counts as the number after the largest.
  const auto finite = [](Exact x) {
    return std::isinf(x)
               ? std::copysign(Exact(Limits::max()) * (1 + Exact(Limits::epsilon()) / 2), x)
               : x;
  };
  const T magnitude = std::clamp(std::abs(rounded), static_cast<T>(least), Limits::max());
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const T binade =
      std::bit_cast<T>(std::bit_cast<Bits>(magnitude) & std::bit_cast<Bits>(Limits::infinity()));
  const Exact ulp = Exact(std::max(binade, Limits::min())) * Limits::epsilon();
  return static_cast<double>(std::abs(finite(got) - finite(wanted)) / ulp);
}

struct Worst {
  double error = 0, x = 0, y = 0;
  auto operator<=>(const Worst&) const = default;
};

template <class T>
Worst measure(const Function& function, const std::vector<T>& x, const std::vector<T>& y) {
  const gf::Tensor results =
      function.ours(gf::from_blob(x.data(), x.size()), gf::from_blob(y.data(), y.size()));
  const T* got = results.data<T>();
  Worst worst;
  for (size_t i = 0; i < x.size(); ++i) {
    const double least = function.least(x[i], y[i]);
    const double error = sizeof(T) == 4
                             ? error_in_ulp(got[i], function.for_single(x[i], y[i]), least)
                             : error_in_ulp(got[i], function.for_double(x[i], y[i]), least);
    if (error > worst.error) worst = {error, x[i], y[i]};
  }
  return worst;
}

constexpr size_t batch = 1 << 14;

/// The worst of `count` batches, on all cores.
Worst over_batches(uint64_t count, const auto& measure_batch) {
  const uint64_t threads = std::max(std::thread::hardware_concurrency(), 1U);
  std::vector<std::future<Worst>> parts;
  for (uint64_t first = 0; first < threads; ++first) {
    parts.push_back(std::async(std::launch::async, [&, first] {
      Worst worst;
      for (uint64_t i = first; i < count; i += threads) worst = std::max(worst, measure_batch(i));
      return worst;
    }));
  }
  Worst worst;
  for (std::future<Worst>& part : parts) worst = std::max(worst, part.get());
  return worst;
}

Worst over_bit_patterns(const Function& function, uint64_t stride) {
  return over_batches(((uint64_t{1} << 32) / stride + batch - 1) / batch, [&](uint64_t number) {
    std::vector<float> x(batch);
    for (size_t i = 0; i < batch; ++i)
      x[i] = std::bit_cast<float>(static_cast<uint32_t>((number * batch + i) * stride));
    return measure(function, x, x);
  });
}

/// Numbers of every magnitude, ordinary ones, and those near 1 and near multiples of π/2.
template <class T>
T draw(std::mt19937_64& engine) {
  using Limits = std::numeric_limits<T>;
  const auto below = [&](int limit) {
    return static_cast<int>(engine() % static_cast<uint64_t>(limit));
  };
  const T fraction = std::uniform_real_distribution<T>(-1, 1)(engine);
  switch (below(4)) {
    case 0:
      return std::ldexp(fraction,
                        Limits::max_exponent - below(2 * Limits::max_exponent + Limits::digits));
    case 1: return 1 + std::ldexp(fraction, -below(Limits::digits));
    case 2: return static_cast<T>(below(2 << below(22)) * (std::numbers::pi_v<long double> / 2));
    default: return std::ldexp(fraction, below(13) - 2);
  }
}

template <class T>
Worst over_sample(const Function& function, uint64_t batches) {
  return over_batches(batches, [&](uint64_t seed) {
    std::mt19937_64 engine(seed);
    std::vector<T> x(batch);
    std::vector<T> y(batch);
    for (size_t i = 0; i < batch; ++i) {
      x[i] = draw<T>(engine);
      y[i] = draw<T>(engine);
      // A power is hardest where it is near overflow or underflow.
      if (i % 2 == 0) y[i] /= std::log(std::abs(x[i]));
    }
    return measure(function, x, y);
  });
}

bool report(const Function& function, const Worst& single, const Worst& wide) {
  std::cout << std::setw(10) << function.name << std::fixed << std::setprecision(2) << std::setw(9)
            << single.error << std::setw(9) << wide.error;
  const Worst worst = std::max(single, wide);
  if (worst.error > function.limit)
    std::cout << "  is too much, at " << std::hexfloat << worst.x << " and " << worst.y;
  std::cout << "\n" << std::flush;
  return worst.error <= function.limit;
}

}  // namespace

int main(int argc, char** argv) try {
  const uint64_t stride = std::max<uint64_t>(argc > 1 ? std::stoull(argv[1]) : 1, 1);
  const uint64_t batches = std::max<uint64_t>(2048 / stride, 16);
  gf::set_num_threads(1);
  std::cout << "  function  float32  float64  (worst error in ULP)\n";
  bool passed = true;
  for (const Function& function : unary_functions()) {
    passed &= report(function, over_bit_patterns(function, stride),
                     over_sample<double>(function, batches));
  }
  // Their exact forms take a hundred times as long.
  for (const Function& function : special_functions()) {
    passed &= report(function, over_bit_patterns(function, stride * 61),
                     over_sample<double>(function, batches / 8));
  }
  for (const Function& function : binary_functions()) {
    passed &= report(function, over_sample<float>(function, batches),
                     over_sample<double>(function, batches));
  }
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
