#pragma once

#include <Eigen/Core>
#include <numbers>
#include <random>
#include <vector>

#include "reprojection.h"

/// Cameras on a ring around a knot, and their noisy sightings of its points.
struct Scene {
  struct Sighting {
    size_t camera, point;
    Reprojection error;
  };

  std::vector<Eigen::Vector<double, 9>> cameras;
  std::vector<Eigen::Vector3d> points;
  std::vector<Sighting> sightings;

  /// All but the first two cameras, which fix the frame, start from poor guesses. So do the points.
  Scene(size_t camera_count, size_t point_count) {
    constexpr double turn = 2 * std::numbers::pi;
    constexpr size_t sightings_of_point = 6;
    std::mt19937 bits(1);  // NOLINT(bugprone-random-generator-seed): each run has the same scene.
    std::normal_distribution<double> noise;
    for (size_t i = 0; i < camera_count; ++i) {
      const double angle = turn * static_cast<double>(i) / static_cast<double>(camera_count);
      cameras.push_back({0, std::remainder(angle, turn), 0, 0, 0, 12, 800, -0.05, 0.01});
    }
    for (size_t i = 0; i < point_count; ++i) {
      const double t = turn * static_cast<double>(i) / static_cast<double>(point_count);
      points.emplace_back(std::sin(t) + 2 * std::sin(2 * t), std::cos(t) - 2 * std::cos(2 * t),
                          -std::sin(3 * t));
      for (size_t k = 0, first = bits(); k < sightings_of_point; ++k) {
        const size_t camera = (first + k * (camera_count / sightings_of_point)) % camera_count;
        Eigen::Vector2d image;
        Reprojection{0, 0}(cameras[camera].data(), points[i].data(), image.data());
        sightings.push_back(
            {camera, i, {image.x() + noise(bits) / 2, image.y() + noise(bits) / 2}});
      }
    }
    for (size_t i = 2; i < camera_count; ++i) {
      for (double& number : cameras[i].head<6>()) number += 0.03 * noise(bits);
    }
    for (Eigen::Vector3d& point : points) {
      for (double& number : point) number += 0.25 * noise(bits);
    }
  }
};
