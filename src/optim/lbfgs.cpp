#include <fmt/core.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/tape.h>
#include <gradfuse/training/optim.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "optim/common.h"
#include "optim/line_search.h"

namespace gradfuse::optim {

using namespace common;

namespace {

double inner(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double largest(const Tensor& x) { return x.numel() == 0 ? 0 : amax(abs(x)).item<double>(); }

/// The loss as a function of all the parameters in one vector.
class Objective {
 public:
  /// `last` is where the last step ended, or else zeros.
  Objective(const std::vector<Variable>& parameters, const std::function<Tensor()>& closure,
            Tensor last)
      : parameters_(parameters), closure_(closure), last_(std::move(last)) {}

  Tensor place() const {
    std::vector<Tensor> parts = parts_of(last_);
    for (size_t i = 0; i < parts.size(); ++i) {
      const Variable& parameter = parameters_[i];
      parts[i] = needs_exact_copy(parameter) ? exact_value(parameter, parts[i]) : parameter.value();
    }
    return joined(std::move(parts));
  }

  void move_to(const Tensor& place) {
    const std::vector<Tensor> parts = parts_of(place);
    Updates updates;
    for (size_t i = 0; i < parts.size(); ++i) updates.add(parameters_[i], parts[i]);
    updates.commit();
    last_ = place;
  }

  /// The loss and its gradient.
  std::pair<Tensor, Tensor> evaluate() {
    ++evaluations;
    GradientTape tape;
    tape.watch(parameters_);
    const Tensor loss = closure_();
    if (loss.numel() != 1)
      throw ShapeError("LBFGS::step: the closure must give one number, but got the shape " +
                       to_string(loss.shape()));
    return {detach(loss), joined(tape.gradient(loss, parameters_, {.allow_unused = true}))};
  }

  int64_t evaluations = 0;

 private:
  Tensor joined(std::vector<Tensor> parts) const {
    for (Tensor& part : parts) part = flatten(detach(part)).to(last_.dtype());
    return concat(parts);
  }

  std::vector<Tensor> parts_of(const Tensor& place) const {
    std::vector<Tensor> parts;
    Dim start = 0;
    for (const Variable& parameter : parameters_) {
      parts.push_back(reshape(narrow(place, 0, start, parameter.numel()), parameter.shape()));
      start += parameter.numel();
    }
    return parts;
  }

  const std::vector<Variable>& parameters_;
  const std::function<Tensor()>& closure_;
  Tensor last_;
};

/// The last move and the gradient before it, and the pairs of a move and the change that it made to
/// the gradient, from the oldest on.
struct Memory {
  double iterations;
  Tensor move, gradient;
  std::deque<std::pair<Tensor, Tensor>> pairs = {};

  /// The two-loop recursion, after it has learnt from the gradient that the last move led to.
  Tensor direction(const Tensor& now, size_t capacity) {
    if (const Tensor change = now - gradient; iterations > 0 && inner(change, move) > 1e-10) {
      if (pairs.size() == capacity) pairs.pop_front();
      pairs.emplace_back(move, change);
    }
    Tensor result = -now;
    std::vector<double> curvatures(pairs.size()), weights(pairs.size());
    for (size_t i = pairs.size(); i-- > 0;) {
      curvatures[i] = inner(pairs[i].first, pairs[i].second);
      weights[i] = inner(pairs[i].first, result) / curvatures[i];
      result = result - weights[i] * pairs[i].second;
    }
    if (!pairs.empty())
      result = result * (curvatures.back() / inner(pairs.back().second, pairs.back().second));
    for (size_t i = 0; i < pairs.size(); ++i)
      result =
          result + (weights[i] - inner(pairs[i].second, result) / curvatures[i]) * pairs[i].first;
    return result;
  }
};

/// Returns the first loss.
Tensor minimize(Objective& objective, Memory& memory, double lr, const LBFGSOptions& options) {
  const int64_t most_evaluations =
      options.max_eval > 0 ? options.max_eval : options.max_iter * 5 / 4;
  auto [first_loss, gradient] = objective.evaluate();
  auto loss = first_loss.item<double>();
  for (int64_t turn = 1; turn <= options.max_iter && largest(gradient) > options.tolerance_grad;
       ++turn) {
    const Tensor direction = memory.direction(gradient, static_cast<size_t>(options.history_size));
    const double distance =
        ++memory.iterations == 1 ? std::min(1.0, 1 / sum(abs(gradient)).item<double>()) * lr : lr;
    memory.gradient = gradient;
    memory.move = distance * direction;
    const Probe start{0, loss, inner(gradient, direction), gradient};
    if (start.slope > -options.tolerance_change) break;

    const Tensor place = objective.place();
    const auto probe = [&](double length) {
      objective.move_to(place + length * direction);
      const auto [value, slopes] = objective.evaluate();
      return Probe{length, value.item<double>(), inner(slopes, direction), slopes};
    };
    Probe end{distance, loss, 0, gradient};
    if (options.line_search_fn == LineSearch::StrongWolfe) {
      end = search_line(probe, start, distance, 1e-9 / largest(direction),
                        most_evaluations - objective.evaluations);
    } else if (turn < options.max_iter) {
      end = probe(distance);
    }
    memory.move = end.distance * direction;
    objective.move_to(place + memory.move);
    gradient = end.gradient;
    if (objective.evaluations >= most_evaluations ||
        largest(memory.move) <= options.tolerance_change ||
        std::abs(std::exchange(loss, end.loss) - end.loss) < options.tolerance_change) {
      break;
    }
  }
  return first_loss;
}

}  // namespace

LBFGS::LBFGS(std::vector<Variable> parameters, const LBFGSOptions& options)
    : parameters_(checked_parameters("LBFGS", std::move(parameters))),
      lr_(scalar_state(checked_setting("LBFGS", "lr", options.lr))),
      options_(options) {
  if (options.max_iter < 1 || options.history_size < 1 || options.max_eval < 0) {
    throw Error(
        fmt::format("LBFGS: max_iter and history_size must be positive, and max_eval not negative, "
                    "but got {}, {} and {}",
                    options.max_iter, options.history_size, options.max_eval));
  }
  checked_setting("LBFGS", "tolerance_grad", options.tolerance_grad);
  checked_setting("LBFGS", "tolerance_change", options.tolerance_change);
  Dim count = 0;
  DType dtype = float32;
  for (const Variable& parameter : parameters_) {
    count += parameter.numel();
    dtype = promote_types(dtype, parameter.dtype());
  }
  const Tensor nothing = zeros(count, {dtype, parameters_[0].device()});
  const auto vector = [&] { return Variable(nothing, {.trainable = false}); };
  state_ = {{"iterations", scalar_state(0)},
            {"pairs", scalar_state(0)},
            {"move", vector()},
            {"gradient", vector()}};
  if (std::ranges::any_of(parameters_, needs_exact_copy)) state_.emplace(exact_copy, vector());
  for (int64_t i = 0; i < options.history_size; ++i) history_.emplace_back(vector(), vector());
}

Tensor LBFGS::step(const std::function<Tensor()>& closure) const {
  // The parameters pass through trial values, which a checkpoint must not get.
  const detail::VariableLock lock(parameters_);
  Memory memory{state_.at("iterations").item<double>(), state_.at("move"), state_.at("gradient")};
  for (size_t i = 0;
       i < history_.size() && static_cast<double>(i) < state_.at("pairs").item<double>(); ++i)
    memory.pairs.emplace_back(history_[i].first, history_[i].second);
  const auto copy = state_.find(exact_copy);
  if (std::ranges::any_of(parameters_, needs_exact_copy))
    check_exact_copy(copy == state_.end() ? nullptr : &copy->second);
  Objective objective(parameters_, closure,
                      copy == state_.end() ? zeros_like(memory.move) : copy->second.value());
  std::vector<std::pair<Variable, Tensor>> before;
  for (const Variable& parameter : parameters_) before.emplace_back(parameter, parameter);
  Tensor loss;
  try {
    loss = minimize(objective, memory, lr_.item<double>(), options_);
  } catch (...) {
    detail::assign_at_once(before);
    throw;
  }
  if (copy != state_.end()) copy->second.assign(objective.place());
  state_.at("iterations").assign(memory.iterations);
  state_.at("pairs").assign(static_cast<double>(memory.pairs.size()));
  state_.at("move").assign(memory.move);
  state_.at("gradient").assign(memory.gradient);
  for (size_t i = 0; i < memory.pairs.size(); ++i) {
    history_[i].first.assign(memory.pairs[i].first);
    history_[i].second.assign(memory.pairs[i].second);
  }
  return loss;
}

}  // namespace gradfuse::optim
