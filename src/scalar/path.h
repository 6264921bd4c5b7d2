#pragma once

#include <gradfuse/numerics/scalar.h>

#include <vector>

#include "core/tensor_state.h"
#include "core/thread_state.h"

namespace gradfuse::detail {

/// What a function of scalars does, apart from its numbers.
struct ScalarSurvey {
  /// Each operation and the names of its operands, on every path.
  std::vector<uint32_t> form;
  /// The numbers that meet other scalars, in order.
  std::vector<double> numbers;
  uint32_t names = 0;
};

/// Tensors that take the place of the numbers that a survey has listed.
struct Substitutes {
  std::vector<Tensor> tensors;
  size_t next = 0;
};

/// One run of a function through its branches on scalars. While it exists, it decides them.
class ScalarPath {
 public:
  /// The first branches go as `decisions` says, and any further one is taken. With a `survey`,
  /// operations compute nothing, and are only listed there. `is_taken` is undefined unless an
  /// earlier run has found where this path is taken.
  ScalarPath(std::vector<bool> decisions, Tensor is_taken, ScalarSurvey* survey,
             Substitutes* substitutes);

  ScalarSurvey* survey() const { return survey_; }
  uint64_t id() const { return id_; }
  /// What takes the place of the next number, or null if numbers stay as they are.
  const Tensor* next_substitute() const;
  /// The scalar's tensor. One from outside the path gets gradients only where the path is taken.
  /// Elsewhere they start as zeros, which could meet an infinite slope.
  Tensor gated(const ScalarState& scalar) const;

  /// Whether the branches of the current capture are this path's to decide.
  bool is_at_home() const { return thread_state.capture == capture_; }
  bool decide(const ScalarState& condition);

  const std::vector<bool>& decisions() const { return decisions_; }
  const std::vector<Tensor>& conditions() const { return conditions_; }

 private:
  ScopedState<&ThreadState::scalar_path> scope_{this};
  const CaptureHooks* capture_ = thread_state.capture;
  std::vector<bool> decisions_;
  std::vector<Tensor> conditions_;
  Tensor is_taken_;
  uint64_t id_ = fresh_id();
  ScalarSurvey* survey_;
  Substitutes* substitutes_;
};

/// Runs `function` on each path, and chooses between the results.
NamedTree explore_paths(FunctionRef<NamedTree()> function, ScalarSurvey* survey,
                        Substitutes* substitutes);

}  // namespace gradfuse::detail
