#pragma once

#include <array>
#include <cstddef>
#include <span>

/// The inverse dynamics of an arm whose joints turn about z, one scalar at a time. It forms no
/// rotation or cross-product matrix, and so never multiplies by their zeros.
///
/// `Scalar` depends on the state and `Real` does not. Both may be tensors with no axes.
namespace arm {

inline constexpr size_t joints = 7;

/// Three angular components, and then three linear ones.
template <class T>
using Spatial = std::array<T, 6>;

/// `mounts` and `inertias` have a row-major 6x6 matrix for each joint. `gravity` is the
/// acceleration of the base.
template <class Real>
struct Model {
  std::span<const Real> mounts, inertias, gravity;
};

enum class Layout : bool { Plain, Transposed };

/// One joint's matrix times a spatial vector.
template <Layout Order = Layout::Plain, class Real, class Vector>
auto product(std::span<const Real> matrices, size_t joint, const Vector& x) {
  const auto entry = [&](size_t row, size_t column) -> const Real& {
    return matrices[36 * joint + (Order == Layout::Plain ? 6 * row + column : 6 * column + row)];
  };
  const auto dot = [&](size_t row) {
    return entry(row, 0) * x[0] + entry(row, 1) * x[1] + entry(row, 2) * x[2] +
           entry(row, 3) * x[3] + entry(row, 4) * x[4] + entry(row, 5) * x[5];
  };
  return std::array{dot(0), dot(1), dot(2), dot(3), dot(4), dot(5)};
}

template <class Scalar>
struct Rotation {
  Scalar cosine, sine;

  /// From a joint's mount to its link.
  template <class T>
  Spatial<Scalar> forward(const Spatial<T>& x) const {
    return {x[0] * cosine + x[1] * sine, x[1] * cosine - x[0] * sine, x[2],
            x[3] * cosine + x[4] * sine, x[4] * cosine - x[3] * sine, x[5]};
  }

  Spatial<Scalar> back(const Spatial<Scalar>& x) const {
    return {x[0] * cosine - x[1] * sine, x[1] * cosine + x[0] * sine, x[2],
            x[3] * cosine - x[4] * sine, x[4] * cosine + x[3] * sine, x[5]};
  }
};

/// Adds the cross product of the velocity `v` and the momentum `h` to a force.
template <class Scalar>
void add_bias(Spatial<Scalar>& force, const Spatial<Scalar>& v, const Spatial<Scalar>& h) {
  for (size_t i = 0; i < 3; ++i) {
    const size_t j = (i + 1) % 3, k = (i + 2) % 3;
    force[i] = force[i] + v[j] * h[k] - v[k] * h[j] + v[3 + j] * h[3 + k] - v[3 + k] * h[3 + j];
    force[3 + i] = force[3 + i] + v[j] * h[3 + k] - v[k] * h[3 + j];
  }
}

/// The joints' torques. A state is their angles, then their speeds, and then their accelerations.
template <class Scalar, class Real>
std::array<Scalar, joints> torques(std::span<const Scalar> state, const Model<Real>& model,
                                   const Scalar& zero) {
  std::array<Rotation<Scalar>, joints> rotations;
  std::array<Spatial<Scalar>, joints> forces;
  Spatial<Scalar> v{}, a{};
  for (size_t joint = 0; joint < joints; ++joint) {
    const Scalar& speed = state[joints + joint];
    const auto& rotation = rotations[joint] = {cos(state[joint]), sin(state[joint])};
    if (joint == 0) {
      // The base is at rest.
      v = {zero, zero, speed, zero, zero, zero};
      a = rotation.forward(product(model.mounts, joint, model.gravity));
    } else {
      v = rotation.forward(product(model.mounts, joint, v));
      v[2] = v[2] + speed;
      a = rotation.forward(product(model.mounts, joint, a));
      for (size_t x = 0; x < 6; x += 3) {
        a[x] = a[x] + v[x + 1] * speed;
        a[x + 1] = a[x + 1] - v[x] * speed;
      }
    }
    a[2] = a[2] + state[2 * joints + joint];
    forces[joint] = product(model.inertias, joint, a);
    // The first link only spins about z, so its bias has no torque about that axis.
    if (joint > 0) add_bias(forces[joint], v, product(model.inertias, joint, v));
  }
  for (size_t joint = joints - 1; joint > 0; --joint) {
    const Spatial<Scalar> passed =
        product<Layout::Transposed>(model.mounts, joint, rotations[joint].back(forces[joint]));
    for (size_t i = 0; i < 6; ++i) forces[joint - 1][i] = forces[joint - 1][i] + passed[i];
  }
  std::array<Scalar, joints> about_z;
  for (size_t joint = 0; joint < joints; ++joint) about_z[joint] = forces[joint][2];
  return about_z;
}

}  // namespace arm
