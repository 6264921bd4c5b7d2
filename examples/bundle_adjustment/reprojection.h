#pragma once

#include <ceres/cost_function.h>
#include <ceres/rotation.h>

#include <array>

/// How far a point's image is from where it was seen. This is an ordinary functor for Ceres, which
/// knows nothing of gradfuse. A camera is a rotation vector, a translation, a focal length and two
/// coefficients of radial distortion.
struct Reprojection {
  double seen_x, seen_y;

  template <class T>
  bool operator()(const T* camera, const T* point, T* residuals) const {
    std::array<T, 3> p;
    // This branches on whether the angle is close to zero.
    ceres::AngleAxisRotatePoint(camera, point, p.data());
    const T x = (p[0] + camera[3]) / (p[2] + camera[5]);
    const T y = (p[1] + camera[4]) / (p[2] + camera[5]);
    const T r2 = x * x + y * y;
    const T scale = camera[6] * (1.0 + r2 * (camera[7] + camera[8] * r2));
    residuals[0] = scale * x - seen_x;
    residuals[1] = scale * y - seen_y;
    return true;
  }
};

/// A cost function with Ceres's own derivatives.
ceres::CostFunction* with_jets(const Reprojection& error);
