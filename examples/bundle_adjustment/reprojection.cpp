#include "reprojection.h"

#include <ceres/autodiff_cost_function.h>

namespace {

/// Ceres's derivatives are three times as fast if all of their code is inlined, which the compiler
/// does not do by itself in a large program.
struct Inlined {
  Reprojection error;

  template <class T>
  [[gnu::flatten]] bool operator()(const T* camera, const T* point, T* residuals) const {
    return error(camera, point, residuals);
  }
};

}  // namespace

ceres::CostFunction* with_jets(const Reprojection& error) {
  return new ceres::AutoDiffCostFunction<Inlined, 2, 9, 3>(new Inlined{error});
}
