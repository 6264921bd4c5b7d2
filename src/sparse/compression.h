#pragma once

#include <gradfuse/numerics/sparse.h>

#include <map>

#include "runtime/dispatch/region.h"

namespace gradfuse::detail {

/// The pattern of one graph's derivative, and the code that computes its values.
class Compression {
 public:
  /// `function` gives one vector, and takes the unknowns as a vector and then other inputs.
  /// `inputs` has the values of those with integers or bools, where they are known.
  Compression(Graph function, std::span<const Tensor> inputs,
              std::optional<sparse::Triangle> hessian);

  const Graph& function() const { return function_; }
  const sparse::Pattern& pattern() const { return pattern_; }
  const sparse::Sweeps& sweeps() const { return sweeps_; }
  /// The inputs on whose values the pattern depends, by their positions.
  const std::map<size_t, Tensor>& indices() const { return indices_; }

  /// Where indices are tracers, it adds a check that they are those of the pattern.
  Tensor values(std::span<const Tensor> inputs) const;

 private:
  Graph function_;
  std::map<size_t, Tensor> indices_;
  sparse::Pattern pattern_;
  sparse::Sweeps sweeps_;
  /// The region's further inputs.
  Tensors tables_;
  RegionPointer region_;
};

}  // namespace gradfuse::detail
