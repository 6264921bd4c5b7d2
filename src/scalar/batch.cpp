#include <gradfuse/compile.h>
#include <gradfuse/detail/scalar_batch.h>
#include <gradfuse/ops.h>
#include <gradfuse/transforms.h>
#include <gradfuse/vmap.h>

#include <bit>
#include <map>

#include "runtime/isolation.h"
#include "scalar/path.h"

namespace gradfuse::detail {
namespace {

/// Runs a function, and passes each output through an operation, so that one which is a number is
/// listed or substituted like any other.
std::vector<Scalar> outputs_of(const ScalarBatch::Function& function,
                               std::span<const Scalar> inputs, size_t count) {
  std::vector<Scalar> outputs(count);
  try {
    function(inputs.data(), outputs.data());
  } catch (const Error&) {
    throw;
  } catch (const std::exception&) {
    // This may be a path that is never taken.
    outputs.assign(count, NAN);
  }
  // NOLINTNEXTLINE(misc-redundant-expression): unlike `true`, this is no constant.
  const Condition always = inputs[0] == inputs[0];
  for (Scalar& output : outputs) output = where(always, output, output);
  return outputs;
}

}  // namespace

/// Functions of one form.
class ScalarBatch::Group {
 public:
  Group(ScalarBatch::Function function, size_t inputs, size_t outputs)
      : function_(std::move(function)), input_count_(inputs), output_count_(outputs) {}

  size_t add(const std::vector<double>& numbers) {
    numbers_.insert(numbers_.end(), numbers.begin(), numbers.end());
    inputs_.resize(++size_ * input_count_);
    kernel_ = {};
    results_ = nullptr;
    return size_ - 1;
  }

  double* inputs(size_t position) { return &inputs_[position * input_count_]; }
  const double* results(size_t position) const {
    return results_ ? results_ + position * output_count_ * (1 + input_count_) : nullptr;
  }

  void evaluate() {
    if (!kernel_) build();
    results_ = nullptr;
    held_ = {};
    held_ = kernel_(from_blob(inputs_.data(), shape_of(input_count_)), varying_);
    results_ = held_.data<double>();
  }

 private:
  Shape shape_of(size_t columns) const {
    return {static_cast<int64_t>(size_), static_cast<int64_t>(columns)};
  }

  /// For each number, its column in `varying_`, or nothing if all the functions have the same one.
  std::vector<std::optional<int64_t>> find_varying() {
    const size_t count = numbers_.size() / size_;
    std::map<std::vector<uint64_t>, int64_t> columns;
    std::vector<int64_t> firsts;
    std::vector<std::optional<int64_t>> found(count);
    for (size_t number = 0; number < count; ++number) {
      std::vector<uint64_t> bits;
      for (size_t i = number; i < numbers_.size(); i += count)
        bits.push_back(std::bit_cast<uint64_t>(numbers_[i]));
      if (std::ranges::count(bits, bits[0]) == std::ssize(bits)) continue;
      const auto [column, is_new] = columns.try_emplace(std::move(bits), std::ssize(firsts));
      if (is_new) firsts.push_back(static_cast<int64_t>(number));
      found[number] = column->second;
    }
    varying_ = index_select(from_blob(numbers_.data(), shape_of(count)), 1, tensor(firsts));
    return found;
  }

  void build() {
    const auto outputs = [this, columns = find_varying()](const Tensor& x, const Tensor& own) {
      Substitutes substitutes;
      for (size_t i = 0; i < columns.size(); ++i) {
        const std::optional<int64_t> column = columns[i];
        substitutes.tensors.push_back(column ? own[*column] : full({}, numbers_[i], {float64}));
      }
      const std::vector<Scalar> inputs = to_scalars(x);
      const auto run = [&] {
        return named_tree(from_scalars(outputs_of(function_, inputs, output_count_)));
      };
      return explore_paths(run, nullptr, &substitutes).flat.leaves[0].value();
    };
    const auto linearized = [this, outputs](const Tensor& x, const Tensor& own) {
      const auto [value, jacobian] = output_count_ < input_count_
                                         ? value_and_jacrev(outputs)(x, own)
                                         : value_and_jacfwd(outputs)(x, own);
      return concat({unsqueeze(value, 1), jacobian}, 1);
    };
    kernel_ = compile(vmap(linearized), {.fullgraph = true, .frozen = true});
  }

  ScalarBatch::Function function_;
  size_t input_count_, output_count_, size_ = 0;
  /// A row for each function.
  std::vector<double> numbers_, inputs_;
  Tensor varying_;
  std::function<Tensor(const Tensor&, const Tensor&)> kernel_;
  Tensor held_;
  const double* results_ = nullptr;
};

ScalarBatch::ScalarBatch(size_t inputs, size_t outputs) : inputs_(inputs), outputs_(outputs) {}

ScalarBatch::~ScalarBatch() = default;

ScalarBatch::Member ScalarBatch::add(const Function& function) {
  ScalarSurvey survey;
  std::vector<Scalar> inputs(inputs_);
  for (Scalar& input : inputs) Access::state(input).name = ++survey.names;
  const auto run = [&] {
    outputs_of(function, inputs, outputs_);
    return NamedTree();
  };
  explore_paths(run, &survey, nullptr);
  const auto [group, is_new] = by_form_.try_emplace(std::move(survey.form), groups_.size());
  if (is_new) groups_.push_back(std::make_unique<Group>(function, inputs_, outputs_));
  return {group->second, groups_[group->second]->add(survey.numbers)};
}

double* ScalarBatch::inputs(Member member) {
  return groups_[member.group]->inputs(member.position);
}

void ScalarBatch::evaluate() {
  const Isolation isolation;
  for (const auto& group : groups_) group->evaluate();
}

const double* ScalarBatch::results(Member member) const {
  return groups_[member.group]->results(member.position);
}

}  // namespace gradfuse::detail
