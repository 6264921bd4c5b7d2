#pragma once

#include <gradfuse/numerics/scalar.h>

#include <functional>
#include <map>
#include <memory>

namespace gradfuse::detail {

/// Many functions of scalars, whose values and Jacobians are computed all at once. Those that
/// differ only in their numbers, as the instances of one functor usually do, share one vectorised
/// kernel.
class GRADFUSE_API ScalarBatch {
 public:
  using Function = std::function<void(const Scalar* inputs, Scalar* outputs)>;
  /// Which function of a batch.
  struct Member {
    size_t group, position;
  };

  ScalarBatch(size_t inputs, size_t outputs);
  ScalarBatch(const ScalarBatch&) = delete;
  ScalarBatch& operator=(const ScalarBatch&) = delete;
  ~ScalarBatch();

  /// Runs the function on each of its paths, and keeps the numbers that it uses. A path on which it
  /// throws gives NaN. Raises a `GraphCaptureError` if it cannot be captured.
  Member add(const Function& function);
  /// Where a function's inputs go. It is valid until the next `add`.
  double* inputs(Member member);
  void evaluate();
  /// For each output, its value and then its derivative in each input. It is null if the function
  /// has been added since the last `evaluate`.
  const double* results(Member member) const;

 private:
  class Group;

  size_t inputs_, outputs_;
  std::map<std::vector<uint32_t>, size_t> by_form_;
  std::vector<std::unique_ptr<Group>> groups_;
};

}  // namespace gradfuse::detail
