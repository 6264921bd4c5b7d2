#include "backends/native/native.h"

#include <algorithm>

#include "backends/native/plan.h"
#include "core/hash.h"
#include "core/lru_cache.h"
#include "core/published.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace native {
namespace {

constexpr size_t most_layouts = 64;

/// What a plan may assume of one stride. Any other stride is an argument, so that new strides of a
/// known kind need no new code.
enum StrideClass : uint8_t { Zero, One, Dense, Other };

StrideClass classify(const TensorState& tensor, size_t axis) {
  const Strides& strides = tensor.elements.strides;
  const Shape& shape = tensor.type.shape;
  if (strides[axis] == 0 || is(shape[axis], 1)) return Zero;
  if (strides[axis] == 1) return One;
  const size_t next = axis + 1;
  const bool dense = next < shape.size() && !is(shape[next], 1) &&
                     strides[axis] == strides[next] * hint(shape[next]);
  return dense ? Dense : Other;
}

class NativeExecutable final : public Executable {
 public:
  explicit NativeExecutable(const Graph& graph) : graph_(optimize(graph)) { verify(graph_); }

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const auto contiguous = [](const Tensor& x) { return state_of(x).elements.contiguous; };
    if (std::ranges::all_of(inputs, contiguous)) {
      contiguous_plan_.get([&] { return make_plan(inputs); }).run(inputs, sizes, outputs);
      return;
    }
    Key key;
    SmallVector<int64_t, 16> symbols(sizes.begin(), sizes.end());
    for (const Tensor& input : inputs) {
      const TensorState& state = state_of(input);
      key.push_back(state.elements.contiguous ? 1 : 0);
      for (size_t axis = state.elements.contiguous ? 0 : state.type.rank(); axis-- > 0;) {
        key.push_back(classify(state, axis));
        if (key.back() == Other) symbols.push_back(state.elements.strides[axis]);
      }
    }
    strided_plans_.find_or_make(key, [&] { return make_plan(inputs); })
        ->run(inputs, symbols, outputs);
  }

  CodeStats stats() const override {
    CodeStats total;
    if (const Plan* plan = contiguous_plan_.peek()) total = plan->stats();
    strided_plans_.for_each([&](const Plan& plan) { total.include(plan.stats()); });
    return total;
  }

 private:
  std::shared_ptr<const Plan> make_plan(std::span<const Tensor> inputs) const {
    Shape symbols = graph_.symbols;
    std::vector<View> layouts;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const TensorState& state = state_of(inputs[i]);
      View& view = layouts.emplace_back(View::row_major(graph_[graph_.inputs()[i]].type.shape));
      for (size_t axis = state.elements.contiguous ? 0 : state.type.rank(); axis-- > 0;) {
        switch (classify(state, axis)) {
          case Zero: view.strides[axis] = 0; break;
          case One: view.strides[axis] = 1; break;
          case Dense: view.strides[axis] = view.strides[axis + 1] * view.sizes[axis + 1]; break;
          case Other:
            view.strides[axis] = make_symbol(state.elements.strides[axis]);
            symbols.push_back(view.strides[axis]);
        }
      }
    }
    return std::make_shared<const Plan>(graph_, layouts, symbols);
  }

  Graph graph_;
  mutable Published<Plan> contiguous_plan_;
  mutable LruCache<Key, const Plan, KeyHash> strided_plans_{most_layouts};
};

struct NativeBackend final : Backend {
  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<NativeExecutable>(graph);
  }
};

}  // namespace
}  // namespace native

const Backend& native_backend() {
  static constexpr native::NativeBackend backend;
  return backend;
}

}  // namespace gradfuse::detail
