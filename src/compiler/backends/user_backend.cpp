#include "compiler/backends/user_backend.h"

#include "backends/cpu/attention.h"
#include "compiler/backends/graph_view.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/isolation.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {
namespace {

class UserExecutable final : public Executable {
 public:
  UserExecutable(EntryPointer entry, compiler::Options options, const Graph& graph)
      : entry_(std::move(entry)),
        options_(std::move(options)),
        graph_(optimize(graph, {cpu::decompose_for_cpu})),
        serves_all_sizes_(entry_->capabilities.dynamic_shapes && inputs_give_all_sizes(graph_)) {}

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const UseScope use_scope(nullptr, name_);
    const Isolation isolation;
    const Substitution values(graph_.symbols, Shape(sizes.begin(), sizes.end()));
    const std::vector<Tensor> given(inputs.begin(), inputs.end());
    const auto runner =
        runners_.find_or_make(serves_all_sizes_ ? Key() : Key(sizes.begin(), sizes.end()), [&] {
          compiler::Runner made = entry_->function(
              make_graph_view(serves_all_sizes_ ? graph_ : optimize(with_sizes(graph_, values))),
              given, options_);
          if (!made)
            throw compiler::InvalidBackend(name_ + " must return a callable, but returned nothing",
                                           entry_->name);
          return std::make_shared<const compiler::Runner>(std::move(made));
        });
    std::vector<TensorType> types = output_types(graph_);
    for (TensorType& type : types) type.shape = values(type.shape);
    outputs = followed_by(outputs, checked_results(name_, (*runner)(given), types));
  }

  CodeStats stats() const override { return {}; }

 private:
  /// A backend without dynamic shapes compiles for each set of sizes. This bounds how many are
  /// kept.
  static constexpr size_t most_sizes = 64;

  EntryPointer entry_;
  std::string name_ = describe(*entry_);
  compiler::Options options_;
  Graph graph_;
  bool serves_all_sizes_;
  mutable LruCache<Key, const compiler::Runner, KeyHash> runners_{most_sizes};
};

class UserBackend final : public Backend {
 public:
  UserBackend(EntryPointer entry, compiler::Options options)
      : entry_(std::move(entry)), options_(std::move(options)) {}

  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<UserExecutable>(entry_, options_, graph);
  }

  BackendPointer for_derivatives() const override {
    if (!entry_->capabilities.training)
      fail<AutodiffError>("{} does not support training, but a derivative is needed",
                          describe(*entry_));
    return nullptr;
  }

 private:
  EntryPointer entry_;
  compiler::Options options_;
};

}  // namespace

BackendPointer user_backend(EntryPointer entry, compiler::Options options) {
  return std::make_shared<const UserBackend>(std::move(entry), std::move(options));
}

}  // namespace gradfuse::detail
