#pragma once

#include <gradfuse/operand.h>
#include <gradfuse/ops/random.h>

/// Samples of distributions. The arguments broadcast, and one outside its range raises. A
/// continuous sample has the gradient that keeps its quantile as it is, so expectations can be
/// differentiated.
namespace gradfuse {

struct SampleOptions {
  /// The shape of the result, to which the arguments must broadcast. Empty: theirs.
  Shape size = {};
  /// Unset: the dtype of the arguments.
  std::optional<DType> dtype = {};
  std::optional<Generator> generator = {};
  /// Unset: that of the arguments.
  std::optional<Device> device = {};
};
/// 1 with the given probability, and else 0.
GRADFUSE_API Tensor bernoulli(const Operand& x, const SampleOptions& options = {});
/// Counts of the Poisson distribution with the given mean.
GRADFUSE_API Tensor poisson(const Operand& x, const SampleOptions& options = {});
/// Normal numbers with the given mean and standard deviation.
GRADFUSE_API Tensor normal(const Operand& mean, const Operand& std,
                           const SampleOptions& options = {});
/// Standard normal numbers that lie between two bounds, which may be infinite.
GRADFUSE_API Tensor truncated_normal(const Operand& low, const Operand& high,
                                     const SampleOptions& options = {});
/// Waiting times, with a mean of `1 / rate`.
GRADFUSE_API Tensor exponential(const Operand& rate, const SampleOptions& options = {});
/// Samples of the gamma distribution with a rate of 1. None is below the smallest normal number of
/// the dtype.
GRADFUSE_API Tensor gamma(const Operand& concentration, const SampleOptions& options = {});
/// Samples of the beta distribution.
GRADFUSE_API Tensor beta(const Operand& concentration1, const Operand& concentration0,
                         const SampleOptions& options = {});
/// Samples of the Dirichlet distribution, which sum to 1 along the last axis.
GRADFUSE_API Tensor dirichlet(const Operand& concentration, const SampleOptions& options = {});

/// Uniform numbers in [0, 1), in the input's shape.
GRADFUSE_API Tensor rand_like(const Operand& x, const RandomOptions& options = {});
/// Normal numbers, in the input's shape.
GRADFUSE_API Tensor randn_like(const Operand& x, const RandomOptions& options = {});
/// Uniform integers from `low` up to but not including `high`, in the input's shape.
GRADFUSE_API Tensor randint_like(const Operand& x, const Dim& low, const Dim& high,
                                 const RandomOptions& options = {});

}  // namespace gradfuse
