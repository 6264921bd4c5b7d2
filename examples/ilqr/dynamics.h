#pragma once

#include <gradfuse/gradfuse.h>

#include <utility>

/// A pole on a cart, in kilograms, metres, seconds and newtons. The pole's mass is at its end.
namespace cart_pole {

namespace gf = gradfuse;

inline constexpr double cart_mass = 1, pole_mass = 0.3, pole_length = 0.5, gravity = 9.81;
inline constexpr double time_step = 0.02;

/// A state is the cart's position and velocity, and the pole's angle and spin. At 0 the pole hangs.
inline gf::Tensor rates(const gf::Tensor& state, const gf::Tensor& force) {
  const gf::Tensor sine = gf::sin(state[2]), cosine = gf::cos(state[2]), spin = state[3];
  const gf::Tensor pull = pole_mass * sine * (pole_length * spin * spin + gravity * cosine);
  const gf::Tensor acceleration = (force + pull) / (cart_mass + pole_mass * sine * sine);
  return gf::stack({state[1], acceleration, spin,
                    (acceleration * cosine + gravity * sine) * (-1 / pole_length)});
}

/// One Runge-Kutta step from a point, which is a state and then a force.
inline gf::Tensor advance(const gf::Tensor& point) {
  const gf::Tensor state = gf::narrow(point, 0, 0, 4), force = point[4];
  const gf::Tensor first = rates(state, force);
  const gf::Tensor second = rates(state + time_step / 2 * first, force);
  const gf::Tensor third = rates(state + time_step / 2 * second, force);
  const gf::Tensor fourth = rates(state + time_step * third, force);
  return state + time_step / 6 * (first + 2 * (second + third) + fourth);
}

/// Takes a point, and gives the next state and its Jacobian of 4 rows and 5 columns.
inline gf::Prepared prepare_linearization() {
  const auto linearize = gf::compile([](const gf::Tensor& point) {
    return std::pair(advance(point), gf::jacfwd(advance)(point));
  });
  return linearize.prepare(gf::zeros(5, {gf::float64}));
}

}  // namespace cart_pole
