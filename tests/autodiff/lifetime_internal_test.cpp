#include "core/tensor_state.h"
#include "support/support.h"

namespace {

TEST(Lifetime, AKeptGradientFreesEverythingWithItsLastHandle) {
  const auto cube = [](const Tensor& x) { return gf::exp(x) * x * x; };
  for (const auto& f : {gf::compile(cube, {.disable = true}), gf::compile(cube)}) {
    std::vector<std::weak_ptr<const gf::detail::Storage>> storages;
    {
      const Tensor x = gf::ones(1000);
      gf::GradientTape tape;
      tape.watch(x);
      const Tensor y = f(x);
      const Tensor first = tape.gradient(y, x, {.create_graph = true});
      const Tensor second = tape.gradient(gf::square(first), x, {.create_graph = true});
      for (const Tensor& kept : {x, y, first, second})
        storages.emplace_back(gf::detail::elements_of(kept).storage);
    }
    for (const auto& storage : storages) EXPECT_TRUE(storage.expired());
  }
}

}  // namespace
