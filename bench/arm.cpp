// One state's Jacobian of an arm's inverse dynamics from a `Prepared`, spelt in 6x6 matrices and in
// scalars, beside dual numbers written by hand. All take the model at run time, and all know that
// the joints turn about z.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <random>

#include "arm_in_scalars.h"
#include "bench.h"
#include "dual.h"

namespace {

constexpr int64_t joints = arm::joints, variables = 3 * joints;
using Jacobian = std::array<double, joints * variables>;

struct Inputs {
  std::vector<double> state, mounts, inertias, gravity;
};

Inputs random_inputs() {
  std::mt19937 engine;  // NOLINT(bugprone-random-generator-seed): every run times the same arm.
  const auto draw = [&](size_t count, double deviation) {
    std::normal_distribution<double> distribution(0, deviation);
    std::vector<double> values(count);
    for (double& value : values) value = distribution(engine);
    return values;
  };
  return {draw(variables, 1), draw(joints * 36, 0.4), draw(joints * 36, 1), {0, 0, 0, 0, 0, 1}};
}

gf::Tensor three_by_three(const std::vector<gf::Tensor>& entries) {
  return gf::reshape(gf::stack(entries), {3, 3});
}

gf::Tensor cross_matrix(const gf::Tensor& v) {
  const gf::Tensor zero = gf::zeros_like(v[0]);
  return three_by_three({zero, -v[2], v[1], v[2], zero, -v[0], -v[1], v[0], zero});
}

gf::Tensor spatial(const gf::Tensor& diagonal, const gf::Tensor& corner) {
  return gf::concat(
      {gf::concat({diagonal, gf::zeros_like(corner)}, 1), gf::concat({corner, diagonal}, 1)});
}

gf::Tensor rotation(const gf::Tensor& angle) {
  const gf::Tensor cosine = gf::cos(angle), sine = gf::sin(angle), zero = gf::zeros_like(angle);
  const gf::Tensor about_z =
      three_by_three({cosine, sine, zero, -sine, cosine, zero, zero, zero, zero + 1});
  return spatial(about_z, gf::zeros_like(about_z));
}

/// The spelling of `arm` in race/science.py.
gf::Tensor torques_in_matrices(const gf::Tensor& state, const gf::Tensor& mounts,
                               const gf::Tensor& inertias, const gf::Tensor& gravity) {
  const gf::Tensor axis = gf::tensor({0., 0., 1., 0., 0., 0.}, {gf::float64});
  gf::Tensor velocity = gf::zeros_like(axis), acceleration = gravity;
  std::vector<gf::Tensor> transforms, forces;
  for (int64_t joint = 0; joint < joints; ++joint) {
    const gf::Tensor transform = gf::matmul(rotation(state[joint]), mounts[joint]);
    const gf::Tensor inertia = inertias[joint], relative = axis * state[joints + joint];
    velocity = gf::matmul(transform, velocity) + relative;
    const gf::Tensor crossing = spatial(cross_matrix(gf::narrow(velocity, 0, 0, 3)),
                                        cross_matrix(gf::narrow(velocity, 0, 3, 3)));
    acceleration = gf::matmul(transform, acceleration) + axis * state[2 * joints + joint] +
                   gf::matmul(crossing, relative);
    transforms.push_back(transform);
    forces.push_back(gf::matmul(inertia, acceleration) -
                     gf::matmul(gf::transpose(crossing, 0, 1), gf::matmul(inertia, velocity)));
  }
  for (size_t joint = joints - 1; joint > 0; --joint) {
    forces[joint - 1] =
        forces[joint - 1] + gf::matmul(gf::transpose(transforms[joint], 0, 1), forces[joint]);
  }
  for (gf::Tensor& force : forces) force = force[2];
  return gf::stack(forces);
}

gf::Tensor torques_in_scalars(const gf::Tensor& state, const gf::Tensor& mounts,
                              const gf::Tensor& inertias, const gf::Tensor& gravity) {
  const auto scalars = [](const gf::Tensor& x) { return gf::unbind(gf::reshape(x, {-1})); };
  const auto torques = arm::torques<gf::Tensor, gf::Tensor>(
      scalars(state), {scalars(mounts), scalars(inertias), scalars(gravity)},
      gf::zeros_like(state[0]));
  return gf::stack(std::vector(torques.begin(), torques.end()));
}

[[gnu::noinline, gnu::flatten]] void jacobian_by_hand(const Inputs& inputs, Jacobian& jacobian) {
  using Number = Dual<variables>;
  std::array<Number, variables> state;
  for (size_t i = 0; i < state.size(); ++i) {
    state[i] = inputs.state[i];
    state[i].partials[i] = 1;
  }
  const auto torques =
      arm::torques<Number, double>(state, {inputs.mounts, inputs.inertias, inputs.gravity}, 0);
  auto row = jacobian.begin();
  for (const Number& torque : torques) row = std::ranges::copy(torque.partials, row).out;
}

/// One way to the Jacobian, and the seconds that each of its calls took.
struct Contestant {
  std::function<bool(const Inputs&, Jacobian&)> run;
  std::vector<double> calls = {};
};

/// `jacobian` differentiates in its first argument, the state.
Contestant prepare(const auto& jacobian) {
  const gf::Tensor matrices = gf::zeros({joints, 6, 6}, {gf::float64});
  gf::Prepared prepared =
      gf::compile(jacobian).prepare(gf::zeros(variables, {gf::float64}), matrices,
                                    gf::zeros_like(matrices), gf::zeros(6, {gf::float64}));
  return {[prepared = std::move(prepared)](const Inputs& in, Jacobian& out) mutable {
    return prepared.run({in.state, in.mounts, in.inertias, in.gravity}, {out}) == gf::Status::Ok;
  }};
}

bool gives(const Contestant& contestant, const Inputs& inputs, const Jacobian& wanted) {
  const auto agree = [](double a, double b) { return std::abs(a - b) <= 1e-9 * (1 + std::abs(b)); };
  Jacobian found{};
  return contestant.run(inputs, found) && std::ranges::equal(found, wanted, agree);
}

/// Each call is timed alone. A turn has many, since the others' code evicts a contestant's own from
/// the instruction cache.
void take_turn(Contestant& contestant, const Inputs& inputs) {
  Jacobian found{};
  for (int call = 0; call < 50; ++call)
    contestant.calls.push_back(seconds_of([&] { contestant.run(inputs, found); }));
}

double median_nanoseconds(Contestant& contestant) {
  const auto middle = contestant.calls.begin() + std::ssize(contestant.calls) / 2;
  std::ranges::nth_element(contestant.calls, middle);
  return 1e9 * *middle;
}

/// The figures are the counters: each median less that of an empty call, and their ratios.
void arm_jacobian(benchmark::State& state) {
  const Inputs inputs = random_inputs();
  Contestant matrices_fwd = prepare(gf::jacfwd(torques_in_matrices));
  Contestant matrices_rev = prepare(gf::jacrev(torques_in_matrices));
  Contestant scalars_fwd = prepare(gf::jacfwd(torques_in_scalars));
  Contestant scalars_rev = prepare(gf::jacrev(torques_in_scalars));
  Contestant by_hand{[](const Inputs& in, Jacobian& out) {
    jacobian_by_hand(in, out);
    return true;
  }};
  Contestant empty{[](const Inputs&, Jacobian&) { return true; }};

  Jacobian wanted{};
  jacobian_by_hand(inputs, wanted);
  for (const Contestant* own : {&matrices_fwd, &matrices_rev, &scalars_fwd, &scalars_rev})
    if (!gives(*own, inputs, wanted)) return state.SkipWithError("the Jacobians differ");

  const std::array all = {&matrices_fwd, &matrices_rev, &scalars_fwd,
                          &scalars_rev,  &by_hand,      &empty};
  for ([[maybe_unused]] auto _ : state) {
    for (Contestant* contestant : all) take_turn(*contestant, inputs);
    state.SetIterationTime(matrices_fwd.calls.back());
  }

  const double overhead = median_nanoseconds(empty);
  const auto report = [&](const std::string& name, Contestant& contestant) -> double {
    return state.counters[name + "_ns"] = median_nanoseconds(contestant) - overhead;
  };
  const double duals = report("by_hand", by_hand);
  const auto compare = [&](const std::string& mode, Contestant& matrices, Contestant& scalars) {
    const double own = report(mode + "_matrices", matrices);
    state.counters[mode + "_times_scalars"] = own / report(mode + "_scalars", scalars);
    state.counters[mode + "_times_by_hand"] = own / duals;
  };
  compare("jacfwd", matrices_fwd, scalars_fwd);
  compare("jacrev", matrices_rev, scalars_rev);
}

BENCHMARK(arm_jacobian)->UseManualTime()->Iterations(200)->Repetitions(9)->ReportAggregatesOnly();

}  // namespace
