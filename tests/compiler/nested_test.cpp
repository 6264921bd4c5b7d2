#include "support/support.h"

namespace {

using namespace gf::compiler;
using In = const Tensor&;
using gf::nn::Linear;

TEST(NestedCompileRegion, CompilesTheBodyOf24BlocksOnce) {
  std::vector<Linear> layers;
  for (int i = 0; i < 24; ++i)
    layers.emplace_back(4, 4, gf::nn::LinearOptions{.dtype = gf::float64});
  int graphs = 0;
  const auto counting = [&](const Graph& graph, const Tensors& inputs, const Options&) {
    ++graphs;
    return lookup_backend("native")(graph, inputs);
  };
  const auto block =
      nested_compile_region([](const Linear& layer, In x) { return x + gf::tanh(layer(x)); },
                            {.options = {counting, "native"}});
  const auto gradient = gf::grad([&](const std::vector<Linear>& all, Tensor x) {
    for (const Linear& layer : all) x = block(layer, x);
    return gf::sum(x);
  });
  const Tensor x = sample({3, 4}, gf::float64);
  const auto found = gf::compile(gradient, {.dynamic = true, .fullgraph = true})(layers, x);
  EXPECT_EQ(graphs, 2);  // The first block saves less for its gradient than the others do.
  const auto expected = gradient(layers, x);
  for (size_t i = 0; i < 24; ++i)
    EXPECT_TRUE(close(found[i].weight.value(), expected[i].weight.value(), 1e-10));
}

TEST(NestedCompileRegion, HasItsOwnBackendsAHashAndALimit) {
  std::string used;
  const auto noting = [&](char letter) {
    return [&used, letter](const Graph& graph, const Tensors& inputs, const Options&) {
      used += letter;
      return lookup_backend("native")(graph, inputs);
    };
  };
  int scale = 0;
  const auto region = nested_compile_region([&](In x) { return x * x * scale; },
                                            {.options = {noting('f'), noting('b')},
                                             .max_reuse_entries = 1,
                                             .reuse_hash_fn = [&] { return scale; }});
  const auto gradient = gf::compile(gf::grad([&](Tensor x) {
    for (const int next : {2, 2, 3}) {
      scale = next;
      x = region(x);
    }
    return x;
  }));
  EXPECT_THAT(warnings_of([&] { EXPECT_TRUE(has_values(gradient(gf::ones({})), {1536})); }),
              HasSubstr("max_reuse_entries of 1, and now reuse_hash_fn is 3, and was 2"));
  EXPECT_EQ(used, "fb");
}

TEST(CompileNestedOutput, RebuildsTheTreeAlsoFromACache) {
  int entries = 0;
  const auto f = [&](const std::pair<Tensor, Tensor>& both) {
    ++entries;
    return std::map<std::string, Tensors>{
        {"all", {both.first + both.second, both.first * both.second}}};
  };
  std::optional<gf::Function<Tensors(Tensors)>> cached;
  const auto compile_fn = [&](const Runner& flat_f, const Tensors& inputs) {
    if (!cached) cached = gf::compile(flat_f, {.dynamic = true, .frozen = true});
    return (*cached)(inputs);
  };
  const auto own = gf::compile_nested_output(f, compile_fn);
  const auto by_default = gf::compile_nested_output(f);
  for (const Tensor& x : {floats({1, 2}), floats({3, 4}), floats({1, 2, 3})}) {
    EXPECT_TRUE(close(own(std::pair(x, x)).at("all")[1], x * x));
    EXPECT_TRUE(close(by_default(std::pair(x, x)).at("all")[0], x + x));
  }
  EXPECT_EQ(entries, 1 + 3);

  const auto dropping = gf::compile_nested_output(
      f, [](const Runner& flat_f, const Tensors& inputs) { return Tensors{flat_f(inputs)[0]}; });
  EXPECT_RAISES(gf::ShapeError, dropping(std::pair(floats({1}), floats({1}))),
                "must return 2 tensors, but returned 1");
}

}  // namespace
