#include "scalar/path.h"

#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>

#include "autodiff/named_trees.h"
#include "autodiff/pure_function.h"

namespace gradfuse::detail {
namespace {

/// Each path is code of its own, which always runs.
constexpr size_t most_paths = 256;

[[noreturn]] void raise_too_many_paths() {
  fail<compiler::GraphCaptureError>(
      "with_branches takes at most {} paths, but the function has more. Choose between values with "
      "where, min or max, and write a loop on a value with while_loop",
      most_paths);
}

class Explorer {
 public:
  Explorer(FunctionRef<NamedTree()> function, ScalarSurvey* survey, Substitutes* substitutes)
      : function_(function), survey_(survey), substitutes_(substitutes) {}

  /// The result over all paths that start with these decisions.
  NamedTree from(const std::vector<bool>& start) {
    if (++paths_ > most_paths) raise_too_many_paths();
    const size_t first_number = substitutes_ ? substitutes_->next : 0;
    std::optional<ScalarPath> path(std::in_place, start, Tensor(), survey_, substitutes_);
    NamedTree result = function_();
    std::vector<bool> decisions = path->decisions();
    const std::vector<Tensor> conditions = path->conditions();
    path.reset();
    if (conditions.size() < start.size())
      fail(
          "with_branches needs a function that does the same each time, but it took other "
          "branches");
    if (!survey_ && !decisions.empty()) {
      // Only now is it known where the path is taken, so it runs again. Its work is merged later.
      if (substitutes_) substitutes_->next = first_number;
      const ScalarPath again(decisions, all_hold(conditions, decisions), nullptr, substitutes_);
      result = function_();
    }
    while (decisions.size() > start.size()) {
      decisions.back() = false;
      choose(conditions[decisions.size() - 1], result, from(decisions));
      decisions.pop_back();
    }
    return result;
  }

 private:
  static Tensor all_hold(const std::vector<Tensor>& conditions,
                         const std::vector<bool>& decisions) {
    Tensor all = full({}, true);
    for (size_t i = 0; i < conditions.size(); ++i)
      all = all & (decisions[i] ? conditions[i] : ~conditions[i]);
    return all;
  }

  static void choose(const Tensor& condition, NamedTree& result, NamedTree other) {
    std::vector<tree::Leaf>& leaves = result.flat.leaves;
    // A scalar that is a number has become a float64.
    for (size_t i = 0; i < std::min(leaves.size(), other.flat.leaves.size()); ++i) {
      const Tensor a = leaves[i].value(), b = other.flat.leaves[i].value();
      const DType dtype = a.dtype() == float64 ? b.dtype() : a.dtype();
      if (!is_floating_point(a.dtype()) || !is_floating_point(b.dtype())) continue;
      leaves[i] = a.to(dtype);
      other.flat.leaves[i] = b.to(dtype);
    }
    const Tensors others = matching_leaves(other, "result of one path", result, "another's");
    for (size_t i = 0; i < leaves.size(); ++i)
      leaves[i] = where(condition, leaves[i].value(), others[i]);
  }

  FunctionRef<NamedTree()> function_;
  ScalarSurvey* survey_;
  Substitutes* substitutes_;
  size_t paths_ = 0;
};

}  // namespace

ScalarPath::ScalarPath(std::vector<bool> decisions, Tensor is_taken, ScalarSurvey* survey,
                       Substitutes* substitutes)
    : decisions_(std::move(decisions)),
      is_taken_(std::move(is_taken)),
      survey_(survey),
      substitutes_(substitutes) {}

const Tensor* ScalarPath::next_substitute() const {
  if (!substitutes_) return nullptr;
  if (substitutes_->next == substitutes_->tensors.size())
    fail("a batch needs functions that do the same each time, but one has changed");
  return &substitutes_->tensors[substitutes_->next++];
}

Tensor ScalarPath::gated(const ScalarState& scalar) const {
  if (scalar.path == id_ || !is_taken_.defined() || scalar.tensor.dtype() == bool_)
    return scalar.tensor;
  return where(is_taken_, scalar.tensor, detach(scalar.tensor));
}

bool ScalarPath::decide(const ScalarState& condition) {
  if (conditions_.size() == most_paths) raise_too_many_paths();
  if (conditions_.size() == decisions_.size()) decisions_.push_back(true);
  const bool decision = decisions_[conditions_.size()];
  conditions_.push_back(condition.tensor);
  if (survey_) {
    survey_->form.insert(survey_->form.end(), {UINT32_MAX, condition.name});
    return decision;
  }
  if (condition.tensor.dim() != 0)
    fail<ShapeError>("a branch needs one truth value, but got {}", type_of(condition.tensor));
  return decision;
}

NamedTree explore_paths(FunctionRef<NamedTree()> function, ScalarSurvey* survey,
                        Substitutes* substitutes) {
  return Explorer(function, survey, substitutes).from({});
}

tree::Flat run_all_branches(FunctionRef<NamedTree()> function, Location where) {
  const ScalarPath* outer = thread_state.scalar_path;
  if (outer ? outer->is_at_home() : !current_capture()) return function().flat;
  const OpScope op("with_branches", where);
  tree::Flat result;
  const PureFunction captured("the function of with_branches", {}, [&](std::span<const Tensor>) {
    result = explore_paths(function, nullptr, nullptr).flat;
    return values_of(result);
  });
  return with_leaves(result, captured({}));
}

}  // namespace gradfuse::detail
