#pragma once

#include <gradfuse/tree.h>

#include <utility>
#include <vector>

/// Optimisers, with PyTorch's formulas and defaults. Each is a tree whose whole state exists from
/// construction, so a step can be compiled. No tape records a step, and one that raises changes
/// nothing.
namespace gradfuse::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent.
class GRADFUSE_API SGD {
 public:
  explicit SGD(std::vector<Variable> parameters, const SGDOptions& options = {});
  SGD(FromFields, std::vector<Variable> parameters, Variable lr,
      std::vector<Variable> momentum_buffer, double momentum, double weight_decay, bool nesterov);

  /// Takes one gradient for each of `parameters()`.
  void step(const std::vector<Tensor>& gradients) const;
  const std::vector<Variable>& parameters() const { return parameters_; }
  /// The learning rate, a 0-d `float64` variable. Assigning to it needs no new capture.
  const Variable& lr() const { return lr_; }

  GRADFUSE_FIELDS(parameters_, lr_, momentum_buffer_, momentum_, weight_decay_, nesterov_)

 private:
  std::vector<Variable> parameters_;
  Variable lr_;
  std::vector<Variable> momentum_buffer_;
  double momentum_;
  double weight_decay_;
  bool nesterov_;
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas = {0.9, 0.999};
  double eps = 1e-8;
  /// Added to the gradient, as an L2 penalty.
  double weight_decay = 0;
};

/// Adam, with bias correction.
class GRADFUSE_API Adam {
 public:
  explicit Adam(std::vector<Variable> parameters, const AdamOptions& options = {});
  Adam(FromFields, std::vector<Variable> parameters, Variable lr, Variable step,
       std::vector<Variable> exp_avg, std::vector<Variable> exp_avg_sq,
       std::pair<double, double> betas, double eps, double weight_decay);

  /// Takes one gradient for each of `parameters()`.
  void step(const std::vector<Tensor>& gradients) const;
  const std::vector<Variable>& parameters() const { return parameters_; }
  /// The learning rate, a 0-d `float64` variable. Assigning to it needs no new capture.
  const Variable& lr() const { return lr_; }

  GRADFUSE_FIELDS(parameters_, lr_, step_, exp_avg_, exp_avg_sq_, betas_, eps_, weight_decay_)

 private:
  std::vector<Variable> parameters_;
  Variable lr_;
  Variable step_;
  std::vector<Variable> exp_avg_;
  std::vector<Variable> exp_avg_sq_;
  std::pair<double, double> betas_;
  double eps_;
  double weight_decay_;
};

}  // namespace gradfuse::optim
