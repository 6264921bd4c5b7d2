#include <gradfuse/marks.h>

#include "autodiff/named_trees.h"
#include "compiler/host_functions.h"
#include "compiler/state.h"
#include "core/cell.h"
#include "core/tree.h"
#include "runtime/capture/functions.h"
#include "runtime/dispatch/operation.h"
#include "runtime/dispatch/values.h"
#include "runtime/isolation.h"
#include "runtime/opaque/opaque.h"
#include "runtime/opaque/value_reads.h"

namespace gradfuse::detail {
namespace {

using compiler::GraphCaptureError;
using List = std::span<const Tensor>;

void refuse_numbers(const std::string& name, const NamedTree& tree, std::string_view role) {
  if (tree.description.number_paths.empty()) return;
  const std::string& path = tree.description.number_paths[0];
  fail<DTypeError>(
      "{} takes and returns only tensors, but got a plain number as {}{}. Mark it with "
      "nonstrict_trace",
      name, role, path.empty() ? "" : " " + path);
}

/// Adapts a user's function of trees to take and return lists of tensors. It outlives the capture,
/// so it must hold no tracer.
class FlatFunction {
 public:
  FlatFunction(Opacity opacity, std::string name, const tree::Flat& arguments,
               std::function<NamedTree(const tree::Flat&)> function)
      : opacity_(opacity),
        name_(std::move(name)),
        structure_(arguments.structure),
        function_(std::move(function)) {
    for (const tree::Leaf& leaf : arguments.leaves)
      trainable_.push_back(leaf.variable() ? std::optional(leaf.variable()->trainable())
                                           : std::nullopt);
  }

  /// The structure of the result, which every run must match. The first run sets it if it is unset.
  std::optional<tree::Structure> result;

  Tensors run(List inputs) {
    tree::Flat arguments{{}, structure_};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<bool> trainable = trainable_[i];
      arguments.leaves.push_back(trainable ? tree::Leaf(make_substitute(*trainable, inputs[i]))
                                           : inputs[i]);
    }
    const NamedTree found = function_(arguments);
    if (opacity_ == Opacity::Tensors) refuse_numbers(name_, found, "result");
    require_defined(found.flat.leaves, [&](size_t leaf) {
      return fmt::format("{} of {}", name_in("result", found, leaf), name_);
    });
    if (!result) result = found.flat.structure;
    if (found.flat.structure != *result)
      fail<ShapeError>(
          "{} must return the same structure and static values in each call, but returned others. "
          "Return a number that changes as a tensor",
          name_);
    return values_of(found.flat);
  }

 private:
  Opacity opacity_;
  std::string name_;
  tree::Structure structure_;
  std::vector<std::optional<bool>> trainable_;  // Set for the variables.
  std::function<NamedTree(const tree::Flat&)> function_;
};

struct FirstResult {
  std::vector<TensorType> types;
  std::optional<tree::Structure> structure;
};

/// The types and the structure of the function's result, from the script if it has them, or else
/// from a run on real values. Those hold only for this call's sizes, so `inputs` are made static.
std::shared_ptr<const FirstResult> first_result(const Opaque& opaque, const FlatFunction& function,
                                                const tree::Structure& arguments, Tensors& inputs) {
  Capture& capture = *current_capture();
  for (Tensor& input : std::span(inputs).first(inputs.size() - 1))
    input = compiler::mark_static(input);
  // The inputs must get the same nodes whether or not the function runs.
  capture.nodes_of(inputs);
  const auto write_key = [&](MemoKey& key) {
    key.add(opaque.form());
    key.add(key_of(typeid(void), arguments));
    for (const Tensor& input : inputs) key.add(type_of(input));
    key.may_repeat = capture.has_same_statics();
  };
  return remembered<FirstResult>(write_key, [&] {
    std::vector<TensorType> types = opaque.run_first(inputs);
    return std::make_shared<const FirstResult>(FirstResult{std::move(types), function.result});
  });
}

}  // namespace

bool is_recorded(Opacity opacity) { return opacity != Opacity::Effects && has_recorders(); }

tree::Flat run_recorded(const std::string& name, FunctionRef<tree::Flat()> function) {
  tree::Flat result;
  const Tensors tensors = run_noting_value_reads(name, [&] {
    result = function();
    Tensors own;
    for (const tree::Leaf& leaf : result.leaves)
      own.push_back(leaf.tensor() ? *leaf.tensor() : Tensor());
    return own;
  });
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].defined()) result.leaves[i] = tensors[i];
  }
  return result;
}

void* allocate_cleared(size_t bytes, size_t alignment) {
  return std::memset(::operator new(bytes, std::align_val_t(alignment)), 0, bytes);
}

bool ends_capture_for_locals(const void* function, size_t bytes, const std::string& name) {
  Capture& capture = *current_capture();
  for (size_t at = 0; at + sizeof(uintptr_t) <= bytes; at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(function) + at, sizeof word);
    if (!capture.is_local(word)) continue;
    capture.stop(
        "call",
        fmt::format("{}, which refers to a local variable that will be gone when the graph runs",
                    name),
        "Capture that by value, or pass it as an argument");
    return true;
  }
  return false;
}

std::string name_marked(const char* mark, Location where) {
  return fmt::format("the function marked with {} at {}", mark, spell_location(where));
}

void raise_disallowed(const std::string& name) {
  fail<GraphCaptureError>("{} is not allowed in a graph, but was called under capture", name);
}

tree::Flat call_opaque(Opacity opacity, const std::string& name, const NamedTree& arguments,
                       std::function<NamedTree(const tree::Flat&)> function,
                       const TreeFunction* out_shapes) {
  current_capture()->admit_opaque(name);
  if (opacity == Opacity::Tensors) refuse_numbers(name, arguments, "argument");
  const auto flat =
      std::make_shared<FlatFunction>(opacity, name, arguments.flat, std::move(function));

  const auto opaque = std::make_shared<const Opaque>(
      name, opacity == Opacity::Effects ? HostCalls::WithEffects : HostCalls::Pure, run_by_handle,
      current_phase());

  Tensors inputs = values_of(arguments.flat);
  inputs.push_back(make_function_handle([flat](List in) { return flat->run(in); }));
  std::vector<TensorType> types;
  if (out_shapes) {
    const tree::Flat shapes = (*out_shapes)(arguments.flat).flat;
    flat->result = shapes.structure;
    types = types_of(values_of(shapes));
  } else {
    const auto form = first_result(*opaque, *flat, arguments.flat.structure, inputs);
    flat->result = form->structure;
    types = form->types;
  }
  const Tensors outputs = opaque->call(inputs, std::move(types));
  return {{outputs.begin(), outputs.end()}, flat->result.value_or(tree::Structure())};
}

class ConstantResultCache final : public ResettableCache {
 public:
  explicit ConstantResultCache(std::string name) : name(std::move(name)) {}
  void forget() override { results.clear(); }

  std::string name;
  LruCache<std::string, const void> results{1024};
};

ConstantResults::ConstantResults(std::string name)
    : cache_(std::make_shared<ConstantResultCache>(std::move(name))) {
  forget_on_reset(cache_);
}

ConstantResults::Value ConstantResults::find_or_make(const std::type_info& types,
                                                     WriteTrees arguments,
                                                     FunctionRef<Value()> make) const {
  const tree::Flat flat = flatten_written(arguments);
  std::string key = key_of(types, flat.structure);
  for (size_t i = 0; i < flat.leaves.size(); ++i) {
    const Tensor* tensor = flat.leaves[i].tensor();
    if (tensor && is_tracer(*tensor))
      fail<GraphCaptureError>(
          "{} has a constant result, so it needs constant arguments, but {} is a tracer",
          cache_->name, name_leaf("argument", arguments, i));
    key += fmt::format(" {}", id_of_leaf(flat.leaves[i]));
  }
  return cache_->results.find_or_make(key, [&] {
    const Isolation isolation;
    const LastingResults lasting;
    return make();
  });
}

}  // namespace gradfuse::detail
