#include <gradfuse/ops/complex.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/random.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/transforms.h>

#include "autodiff/linearization.h"
#include "runtime/capture/functions.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

NamedTree as_tree(List tensors) { return named_tree(std::vector(tensors.begin(), tensors.end())); }

class Checker {
 public:
  Checker(const CheckGradsOptions& options, List inputs) : options_(options) {
    const bool precise =
        std::ranges::all_of(inputs, [](const Tensor& x) { return to_real(x.dtype()) == float64; });
    step_ = options.eps.value_or(precise ? 1e-6 : 1e-3);
    absolute_ = options.atol.value_or(precise ? 1e-5 : 1e-2);
    relative_ = options.rtol.value_or(precise ? 1e-5 : 1e-2);
  }

  /// Checks derivatives up to `order` by calling itself on each derivative. For messages, `modes`
  /// names those that `function` already takes, such as " over reverse".
  void check(TensorFunction function, List inputs, int order, const std::string& modes) {
    if (order == 0) return;
    const Tensors direction = random_like(inputs);
    const Tensors slopes = central_differences(function, inputs, direction);
    const Tensors weights = random_like(slopes);
    const auto linearized = [&](List at) {
      return Linearization(
          "check_grads", as_tree(at),
          [&](const tree::Flat& flat) { return as_tree(function(values_of(flat))); }, {});
    };
    if (options_.forward) {
      const auto tangents = [&](List at) { return linearized(at).push_forward(direction); };
      compare(dot(tangents(inputs), weights), dot(slopes, weights), "forward" + modes);
      check(tangents, inputs, order - 1, " over forward" + modes);
    }
    if (options_.reverse) {
      const auto gradients = [&](List at) { return linearized(at).pull_back(weights); };
      compare(dot(gradients(inputs), direction), dot(slopes, weights), "reverse" + modes);
      check(gradients, inputs, order - 1, " over reverse" + modes);
    }
  }

 private:
  Tensors random_like(List models) const {
    Tensors values;
    for (const Tensor& model : models)
      values.push_back(randn(model.shape(), {model.dtype(), generator_}));
    return values;
  }

  Tensors central_differences(TensorFunction function, List inputs, List direction) const {
    const auto at = [&](double step) {
      Tensors moved;
      for (size_t i = 0; i < inputs.size(); ++i) moved.push_back(inputs[i] + direction[i] * step);
      return function(moved);
    };
    Tensors slopes = at(step_);
    const Tensors behind = at(-step_);
    for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - behind[i]) / (2 * step_);
    return slopes;
  }

  static double dot(List a, List b) {
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i)
      total += sum(real(conj(a[i]).to(promote_types(a[i].dtype(), float64)) * b[i])).item<double>();
    return total;
  }

  void compare(double found, double expected, const std::string& modes) const {
    if (std::abs(found - expected) <= absolute_ + relative_ * std::abs(expected)) return;
    fail<AutodiffError>("in a random direction, finite differences give {}, but {} mode gives {}",
                        expected, modes, found);
  }

  const CheckGradsOptions& options_;
  Generator generator_;
  double step_, absolute_, relative_;
};

}  // namespace

void check_derivatives(const NamedTree& inputs, TreeFunction function, int order,
                       const CheckGradsOptions& options, Location where) {
  const OpScope op("check_grads", where);
  if (order < 1) fail("the order must be at least 1, but got {}", order);
  const Tensors values = values_of(inputs.flat);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!is_inexact(values[i].dtype()))
      fail<AutodiffError>("{} must be floating-point, but got {}", name_in("input", inputs, i),
                          type_of(values[i]));
  }
  size_t count = 0;
  // The function is captured once, so that every evaluation draws the same random numbers, and its
  // variables are assigned only once.
  const Captured captured =
      capture_function("the function of check_grads", types_of(values), [&](List in) {
        Tensors results = values_of(function(with_leaves(inputs.flat, in)).flat);
        count = results.size();
        return results;
      });
  with_inputs(captured, values, [&](List all) {
    const auto floating_results = [&](List at) {
      Tensors results;
      const Tensors outputs = evaluate(captured.graph, followed_by(at, all.subspan(at.size())));
      for (const Tensor& result : std::span(outputs).first(count)) {
        if (is_inexact(result.dtype())) results.push_back(result);
      }
      return results;
    };
    Checker(options, values).check(floating_results, values, order, "");
    return evaluate(captured.graph, all);
  });
}

}  // namespace gradfuse::detail
