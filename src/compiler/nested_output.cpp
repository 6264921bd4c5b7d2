#include <gradfuse/nested.h>
#include <gradfuse/phase.h>

#include "autodiff/named_trees.h"
#include "core/cell.h"
#include "core/diagnostics.h"
#include "core/support/lru_cache.h"
#include "core/tree.h"

namespace gradfuse::detail {

constexpr size_t most_entries = 1024;

struct ResultForm {
  tree::Structure structure;
  size_t leaves;

  bool operator==(const ResultForm&) const = default;
};

/// Remembers how the result of one flattened function is nested, for each list of input types.
class ResultForms {
 public:
  const uint64_t id = fresh_id();

  void note(const std::string& types, const ResultForm& form) {
    by_types_.insert(types, std::make_shared<const ResultForm>(form));
    const Lock lock(mutex_);
    depends_on_types_ = depends_on_types_ || (last_ && last_ != form);
    last_ = form;
  }

  /// A compiler with symbolic sizes may serve types for which it has never entered the function.
  /// The last form is then used, unless the form has been seen to vary.
  ResultForm find(const std::string& types) {
    if (const auto known = by_types_.find(types)) return *known;
    const Lock lock(mutex_);
    if (last_ && !depends_on_types_) return *last_;
    fail<compiler::GraphCaptureError>(
        "compile_nested_output: compile_fn must call flat_f once for new arguments, so that the "
        "nesting of their result is known, "
        "but did not. Static values and variables count too");
  }

 private:
  LruCache<std::string, const ResultForm> by_types_{most_entries};
  std::mutex mutex_;
  std::optional<ResultForm> last_;
  bool depends_on_types_ = false;
};

std::string spell_types(std::span<const Tensor> tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) text += to_string(in_message(type_of(tensor)));
  return text;
}

bool is_input(const tree::Leaf& leaf) { return leaf.tensor() || cell_of(*leaf.variable()).holder; }

class NestingCache : public LruCache<std::string, ResultForms> {
 public:
  NestingCache() : LruCache(most_entries) {}
};

Nesting::Nesting() : cache_(std::make_shared<NestingCache>()) {}

tree::Flat Nesting::call(const std::type_info& types, const tree::Flat& arguments,
                         std::function<tree::Flat(const tree::Flat&)> function,
                         Compile compile) const {
  std::string key = key_of(types, arguments.structure) +
                    (current_phase() == Phase::Train ? "" : " in Eval") +
                    (get_default_dtype() == float32 ? "" : " with a default of float64");
  std::vector<Tensor> inputs;
  tree::Flat fixed = arguments;
  for (tree::Leaf& leaf : fixed.leaves) {
    key += fmt::format(" {}", is_input(leaf) ? 0 : id_of_leaf(leaf));
    if (is_input(leaf)) inputs.push_back(std::exchange(leaf, Tensor()).value());
  }
  const auto forms = cache_->find_or_make(key, [] { return std::make_shared<ResultForms>(); });
  const compiler::Runner flat_f = [forms, fixed, count = inputs.size(),
                                   function =
                                       std::move(function)](const std::vector<Tensor>& given) {
    if (given.size() != count)
      fail<ShapeError>("compile_nested_output: flat_f takes {} tensors, but got {}", count,
                       given.size());
    tree::Flat flat = fixed;
    auto next = given.begin();
    for (tree::Leaf& leaf : flat.leaves) {
      if (leaf.tensor()) leaf = *next++;
    }
    const tree::Flat result = function(flat);
    forms->note(spell_types(given), {result.structure, result.leaves.size()});
    const Tensors values = values_of(result);
    return std::vector(values.begin(), values.end());
  };

  const std::vector<Tensor> outputs = compile(flat_f, inputs, forms->id);
  const ResultForm form = forms->find(spell_types(inputs));
  if (outputs.size() != form.leaves)
    fail<ShapeError>("compile_nested_output: compile_fn must return {} tensors, but returned {}",
                     form.leaves, outputs.size());
  return {{outputs.begin(), outputs.end()}, form.structure};
}

}  // namespace gradfuse::detail
