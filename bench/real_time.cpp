// The cart-pole's next state and Jacobian from a `Prepared`, beside the same written by hand.

#include <algorithm>
#include <array>
#include <cmath>

#include "../examples/ilqr/dynamics.h"
#include "bench.h"

namespace {

using namespace cart_pole;
using Point = std::array<double, 5>;

struct Linearization {
  std::array<double, 4> state;
  std::array<double, 20> jacobian;
};

/// The rates at `at`, and their derivatives by the point that the step started from.
inline Linearization rates_by_hand(const Linearization& at, double force) {
  const double sine = std::sin(at.state[2]), cosine = std::cos(at.state[2]), spin = at.state[3];
  const double tension = pole_length * spin * spin + gravity * cosine;
  const double by_force = 1 / (cart_mass + pole_mass * sine * sine);
  const double acceleration = (force + pole_mass * sine * tension) * by_force;
  const double by_angle =
      pole_mass * (cosine * tension - gravity * sine * sine - 2 * acceleration * sine * cosine) *
      by_force;
  const double by_spin = 2 * pole_mass * pole_length * sine * spin * by_force;
  constexpr double turn = -1 / pole_length;
  Linearization rates{
      {at.state[1], acceleration, spin, turn * (acceleration * cosine + gravity * sine)}, {}};
  for (size_t j = 0; j < 5; ++j) {
    const double angle = at.jacobian[10 + j];
    const double change =
        by_angle * angle + by_spin * at.jacobian[15 + j] + (j == 4 ? by_force : 0);
    rates.jacobian[j] = at.jacobian[5 + j];
    rates.jacobian[5 + j] = change;
    rates.jacobian[10 + j] = at.jacobian[15 + j];
    rates.jacobian[15 + j] =
        turn * (change * cosine + (gravity * cosine - acceleration * sine) * angle);
  }
  return rates;
}

inline Linearization moved(Linearization from, double time, const Linearization& rates) {
  for (size_t i = 0; i < 4; ++i) from.state[i] += time * rates.state[i];
  for (size_t i = 0; i < 20; ++i) from.jacobian[i] += time * rates.jacobian[i];
  return from;
}

[[gnu::noinline]] void linearize_by_hand(const Point& point, Linearization& result) {
  Linearization start{{point[0], point[1], point[2], point[3]}, {}};
  for (size_t i = 0; i < 4; ++i) start.jacobian[6 * i] = 1;
  const Linearization first = rates_by_hand(start, point[4]);
  const Linearization second = rates_by_hand(moved(start, time_step / 2, first), point[4]);
  const Linearization third = rates_by_hand(moved(start, time_step / 2, second), point[4]);
  const Linearization fourth = rates_by_hand(moved(start, time_step, third), point[4]);
  result = moved(start, time_step / 6, moved(moved(first, 2, moved(second, 1, third)), 1, fourth));
}

/// The two take turns along one trajectory, and each call is timed alone. The percentiles include
/// the reading of the clock, and the ratio does not.
void cart_pole_jacobian(benchmark::State& state) {
  gf::Prepared prepared = prepare_linearization();
  std::vector<double> ours, by_hand, clock;
  Point point = {0, 0, 2.5, 0, 0};
  for ([[maybe_unused]] auto _ : state) {
    Linearization found{}, wanted{};
    gf::Status status = {};
    ours.push_back(
        seconds_of([&] { status = prepared.run({point}, {found.state, found.jacobian}); }));
    by_hand.push_back(seconds_of([&] { linearize_by_hand(point, wanted); }));
    clock.push_back(seconds_of([] {}));
    state.SetIterationTime(ours.back());
    const auto agree = [](double a, double b) { return std::abs(a - b) < 1e-9; };
    if (status != gf::Status::Ok || !std::ranges::equal(found.state, wanted.state, agree) ||
        !std::ranges::equal(found.jacobian, wanted.jacobian, agree))
      return state.SkipWithError("the two differ");
    std::ranges::copy(found.state, point.begin());
    point[4] = -0.1 * point[0];
  }
  const auto nanoseconds = [](std::vector<double>& times, double share) {
    const auto place =
        times.begin() + static_cast<ptrdiff_t>(share * static_cast<double>(times.size()));
    std::ranges::nth_element(times, place);
    return 1e9 * *place;
  };
  const double overhead = state.counters["clock_ns"] = nanoseconds(clock, 0.5);
  const double own = state.counters["median_ns"] = nanoseconds(ours, 0.5);
  const double other = state.counters["by_hand_median_ns"] = nanoseconds(by_hand, 0.5);
  state.counters["p99.9_ns"] = nanoseconds(ours, 0.999);
  state.counters["by_hand_p99.9_ns"] = nanoseconds(by_hand, 0.999);
  state.counters["times_by_hand"] = (own - overhead) / (other - overhead);
}

BENCHMARK(cart_pole_jacobian)
    ->UseManualTime()
    ->Iterations(200'000)
    ->Repetitions(9)
    ->ReportAggregatesOnly();

}  // namespace
