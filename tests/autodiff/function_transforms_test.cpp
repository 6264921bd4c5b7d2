#include "support/support.h"

namespace {

using In = const Tensor&;
using Pair = std::pair<Tensor, Tensor>;
using gf::nn::Linear;

TEST(Vjp, HasAPullbackThatCanBeCalledAgain) {
  const auto f = [](const Pair& p) { return Tensors{p.first * p.second, gf::sum(p.first)}; };
  const auto [value, pullback] = gf::vjp(f, Pair(floats({1, 2}), floats({3, 4})));
  EXPECT_TRUE(has_values(value[0], {3, 8}));
  EXPECT_TRUE(has_values(pullback({floats({1, 0}), gf::ones({})}).first, {4, 1}));
  EXPECT_TRUE(has_values(pullback({floats({0, 2}), gf::ones({})}).second, {0, 4}));
}

TEST(Jvp, TakesTreesAndModules) {
  const auto product = [](const Pair& p) { return p.first * p.second; };
  const Tensor x = floats({1, 2});
  EXPECT_TRUE(has_values(gf::jvp(product, Pair(x, 3 * x), Pair(x, x)).second, {4, 16}));
  const Linear layer(2, 1);
  const Linear ones = gf::tree::map([](In leaf) { return gf::ones_like(leaf); }, layer);
  EXPECT_TRUE(has_values(gf::jvp([&](const Linear& m) { return m(x); }, layer, ones).second, {4}));
}

TEST(Grad, SetsAnotherResultAside) {
  const auto f = [](In x) { return std::pair(gf::sum(x * x), 10 * x); };
  const auto [gradient, aux] = gf::grad_with_aux(f)(floats({1, 2}));
  EXPECT_TRUE(has_values(gradient, {2, 4}));
  EXPECT_TRUE(has_values(aux, {10, 20}));
}

TEST(Jacobians, HaveTheResultsAxesFirst) {
  const auto f = [](In x, double scale) { return gf::stack({x[0] * x[1], x[0], x[1]}) * scale; };
  const Tensor expected = floats({6, 3, 3, 0, 0, 3}, {3, 2});
  EXPECT_TRUE(close(gf::jacrev(f)(floats({1, 2}), 3.0), expected));
  EXPECT_TRUE(close(gf::jacfwd(f)(floats({1, 2}), 3.0), expected));
}

TEST(Jacobians, AWarmHessianOfACompiledFunctionCapturesAndCompilesNothing) {
  const auto f = gf::compile([](In x) { return x[0] * x[0] * x[0] * x[1]; });
  EXPECT_TRUE(has_values(gf::hessian(f)(floats({1, 2})), {12, 3, 3, 0}));
  const gf::CompileStats before = f.stats();
  EXPECT_TRUE(has_values(gf::hessian(f)(floats({2, 1})), {12, 12, 12, 0}));
  EXPECT_EQ(f.stats().captures, 1);
  EXPECT_EQ(f.stats().kernels, before.kernels);
  EXPECT_EQ(f.stats().kernels_compiled, before.kernels_compiled);
}

TEST(Vmap, PlacesItsAxesAndPassesStaticValuesOn) {
  const auto f = [](In a, In b, const std::string& word) { return a * b + word.size(); };
  const auto mapped = gf::vmap(f, {.in_axes = {1, gf::none, gf::none}, .out_axes = -1});
  EXPECT_TRUE(close(mapped(floats({0, 1, 2, 3, 4, 5}, {2, 3}), floats({1, 2}), "a"),
                    floats({1, 2, 3, 7, 9, 11}, {2, 3})));
}

TEST(Vmap, GivesEachExampleItsGradientOfAModule) {
  const Linear layer(2, 1);
  const auto loss = [](const Linear& model, In x) { return gf::sum(model(x)); };
  const Tensor xs = floats({1, 2, 3, 4}, {2, 2});
  const Linear each = gf::vmap(gf::grad(loss), {.in_axes = {gf::none, 0}})(layer, xs);
  EXPECT_TRUE(close(each.weight.value(), gf::reshape(xs, {2, 1, 2})));
}

TEST(Vmap, DrawsAsItIsTold) {
  const auto draw = [](gf::Randomness randomness) {
    return gf::vmap([] { return gf::rand(2); }, {.randomness = randomness, .axis_size = 2})();
  };
  const Tensor same = draw(gf::Randomness::Same);
  EXPECT_TRUE(close(same[0], same[1]));
  const Tensor different = draw(gf::Randomness::Different);
  EXPECT_FALSE(close(different[0], different[1]));
  EXPECT_RAISES(gf::Error, draw(gf::Randomness::Error), "vmap: the function draws random numbers");
}

TEST(Checkpoint, RepeatsNoAssignmentAndKeepsItsDraws) {
  const Variable calls(gf::zeros({}));
  const auto f = gf::checkpoint([&](In x) {
    calls.assign(calls + 1);
    return gf::dropout(x * x, 0.5);
  });
  const auto check = [](const auto& function) {
    const auto [y, pullback] = gf::vjp(function, gf::full(256, 3.0));
    EXPECT_TRUE(close(1.5 * pullback(gf::ones(256)), y));
  };
  check(f);
  check(gf::compile(f));
  EXPECT_TRUE(has_values(calls.value(), {2}));
}

TEST(Checkpoint, GivesAModuleItsGradient) {
  const Linear layer(2, 1);
  const auto loss = gf::checkpoint([](const Linear& m, In x) { return gf::sum(m(x)); });
  EXPECT_TRUE(has_values(gf::grad(loss)(layer, floats({3, 4})).weight.value(), {3, 4}));
}

TEST(CustomDerivatives, ServeBothModes) {
  const auto steep =
      gf::custom_jvp([](In x) { return gf::sin(x); },
                     [](In x, In dx) { return Pair(gf::sin(x), 2 * gf::cos(x) * dx); });
  const auto scaled = gf::custom_vjp(
      [](In x, In y) { return x * y; }, [](In x, In y) { return std::pair(x * y, Pair(x, y)); },
      [](const Pair& saved, In g) { return std::tuple(10 * g * saved.second, g * saved.first); });
  const auto f = [&](In x) { return steep(x) + scaled(x, x + 1); };
  const Tensor zero = gf::zeros({});
  EXPECT_TRUE(has_values(gf::grad(f)(zero), {12}));
  EXPECT_TRUE(has_values(gf::jacfwd(f)(zero), {12}));
  EXPECT_TRUE(has_values(gf::grad(gf::compile(f))(zero), {12}));
}

TEST(CheckGrads, FindsAWrongDerivative) {
  const Tensor x = sample({3}, gf::float64);
  gf::check_grads([](In y) { return gf::tanh(y) * y; }, x, 3);
  EXPECT_RAISES(gf::AutodiffError, gf::check_grads([](In y) { return y * gf::detach(y); }, x, 1),
                "but forward mode gives");
}

TEST(Transforms, NameThePathOfAMistake) {
  using Named = std::map<std::string, Tensor>;
  const Tensor x = gf::ones(2);
  const auto same = [](const Named& named) { return named; };
  EXPECT_RAISES(gf::Error, gf::vjp(same, Named{{"y", x}}).second({{"y", gf::ones(3)}}),
                "vjp: cotangent y must be float32[2]");
  EXPECT_RAISES(gf::Error, gf::vjp(same, Named{{"n", gf::arange(2)}}), "input n must be floating");
  EXPECT_RAISES(gf::Error, gf::vmap(same)(Named{{"a", x}, {"b", gf::ones(3)}}),
                "vmap: argument 0.b must have 2 slices");
}

struct Moments {
  Tensor first, second;
  GRADFUSE_FIELDS(first, second)
};

TEST(Jacobians, TakeTreesAndChosenArguments) {
  const auto f = [](const Tensor& a, int power, const std::vector<Tensor>& b) {
    return std::pair(std::vector{a * b[0]}, Moments{b[1], gf::sum(gf::pow(a, power))});
  };
  const Tensor a = floats({2, 3});
  const std::vector b = {floats({5, 7}), floats({1})};
  const auto [value, in_a] = gf::value_and_jacfwd(f)(a, 2, b);
  EXPECT_TRUE(has_values(value.second.second, {13}));
  EXPECT_TRUE(has_values(in_a.first[0], {5, 0, 0, 7}));
  EXPECT_TRUE(has_values(in_a.second.second, {4, 6}));
  // A struct cannot hold trees, so it becomes a tuple.
  const auto [products, moments] = gf::jacrev<2, 0>(f)(a, 2, b);
  EXPECT_TRUE(has_values(std::get<0>(products[0])[0], {2, 0, 0, 3}));
  EXPECT_EQ(std::get<0>(products[0])[1].shape(), gf::Shape({2, 1}));
  EXPECT_TRUE(has_values(std::get<1>(std::get<1>(moments)), {4, 6}));
}

TEST(Jacobians, AHessianOfTwoArgumentsHasFourBlocks) {
  const auto f = [](const Tensor& x, const Tensor& y) { return x * x * y; };
  const Tensor x = gf::tensor(3.0), y = gf::tensor(5.0);
  const auto [value, gradient, hessian] = gf::value_and_hessian<0, 1>(f)(x, y);
  EXPECT_TRUE(
      has_values(gf::stack({value, std::get<0>(gradient), std::get<1>(gradient)}), {45, 30, 9}));
  for (const auto& [of_x, of_y] : {hessian, gf::hessian<0, 1>(f)(x, y)}) {
    EXPECT_TRUE(has_values(
        gf::stack({std::get<0>(of_x), std::get<1>(of_x), std::get<0>(of_y), std::get<1>(of_y)}),
        {10, 6, 6, 0}));
  }
}

}  // namespace
