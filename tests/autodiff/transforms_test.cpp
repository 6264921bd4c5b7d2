#include "support/support.h"

namespace {

Tensor gradient_of_sum(Tensor (*function)(const Tensor&), const Tensor& at) {
  const auto gradient = gf::grad([=](const Tensor& x) { return gf::sum(function(x)); });
  return both_ways([&](const Tensors& in) { return gradient(in[0]); }, {at});
}

TEST(Grad, FollowsPyTorchAtKinksAndTies) {
  using In = const Tensor&;
  EXPECT_TRUE(has_values(gradient_of_sum([](In x) { return gf::relu(x); }, floats({0})), {0}));
  EXPECT_TRUE(has_values(gradient_of_sum([](In x) { return gf::abs(x); }, floats({0})), {0}));
  EXPECT_TRUE(has_values(gradient_of_sum([](In x) { return gf::maximum(x, 1); }, floats({0, 1, 2})),
                         {0, 0.5, 1}));
  EXPECT_TRUE(has_values(gradient_of_sum([](In x) { return gf::amax(x); }, floats({7, 1, 7, 7})),
                         {1.0 / 3, 0, 1.0 / 3, 1.0 / 3}, 1e-7));
}

TEST(Grad, AddsUpRepeatedIndicesAndConvertsBack) {
  const auto pick = [](const Tensor& x) {
    return gf::index_select(x, 0, gf::tensor({2, 0, 2, 2})) *
           gf::tensor({1.0, 10.0, 100.0, 1000.0});
  };
  EXPECT_TRUE(close(gradient_of_sum(pick, floats({1, 2, 3})), floats({10, 0, 1101})));
}

TEST(Grad, ChoosesArgumentsAndReturnsTheValue) {
  const auto f = [](const Tensor& a, int power, const Tensor& b) { return a * b * b * power; };
  const Tensor x = gf::tensor(3.0);
  const auto [value, gradients] = gf::value_and_grad<2, 0>(f)(x, 2, x);
  EXPECT_TRUE(has_values(value, {54}));
  EXPECT_TRUE(has_values(std::get<0>(gradients), {36}));
  EXPECT_TRUE(has_values(std::get<1>(gradients), {18}));
}

TEST(Grad, OfAModuleIsAModuleOfHolders) {
  const gf::nn::Linear layer(2, 1);
  const auto gradient =
      gf::grad([](const gf::nn::Linear& model) { return gf::sum(model(floats({3, 4}))); });
  const auto compiled = gf::compile(gradient);
  for (const gf::nn::Linear& result : {gradient(layer), compiled(layer), compiled(layer)}) {
    EXPECT_TRUE(has_values(result.weight, {3, 4}));
    EXPECT_FALSE(result.weight.trainable());
  }
  EXPECT_NE(compiled(layer).weight.id(), compiled(layer).weight.id());
}

TEST(Grad, RefusesWhatHasNoGradient) {
  const auto same = gf::grad([](const Tensor& x) { return x; });
  EXPECT_RAISES(gf::AutodiffError, same(gf::ones(2)), "scalar, but returned float32[2]");
  EXPECT_RAISES(gf::AutodiffError, same(gf::tensor(1)), "must be floating-point, but got int32[]");
}

TEST(Grad, KeepsNestedDerivativesApartWithCompileAtAnyLevel) {
  for (int level = 0; level < 16; ++level) {
    const auto maybe = [&](int bit, const auto& f) {
      return gf::compile(f, {.disable = (level & bit) == 0});
    };
    const auto outer = [&](const Tensor& x) {
      const auto inner = [&](const Tensor& y) { return x * y * y; };
      return x * maybe(2, gf::grad(maybe(1, inner)))(x);
    };
    EXPECT_TRUE(has_values(maybe(8, gf::grad(maybe(4, outer)))(gf::tensor(2.0)), {24})) << level;
  }
}

TEST(Grad, ACompiledFunctionMayCloseOverItsInput) {
  Tensor shared;
  const auto inner = gf::compile([&] { return shared * shared; });
  const auto gradient = gf::grad([&](const Tensor& x) {
    shared = x;
    return inner() + inner();
  });
  EXPECT_TRUE(has_values(gradient(gf::tensor(1.0)), {4}));
  EXPECT_TRUE(has_values(gradient(gf::tensor(5.0)), {20}));
  EXPECT_EQ(inner.stats().captures, 1);
}

TEST(Grad, AFourthDerivativeGoesThroughACompiledFunction) {
  const auto f = gf::compile([](const Tensor& x) { return gf::exp(2 * x) * x; });
  EXPECT_TRUE(has_values(gf::grad(gf::grad(gf::grad(gf::grad(f))))(gf::tensor(1.0)),
                         {48 * std::exp(2)}, 1e-13));
  EXPECT_EQ(f.stats().captures, 1);
}

TEST(Grad, AddsUpRepeatedIndicesOf16BitFloatsInFloat32) {
  const auto pick = [](const Tensor& x) { return gf::gather(x, 0, gf::zeros(1000, {gf::int64})); };
  EXPECT_TRUE(has_values(gradient_of_sum(pick, gf::ones(2, {gf::bfloat16})), {1000, 0}));
}

TEST(Grad, OfASigmoidNeverOverflows) {
  const auto sigmoid = [](const Tensor& x) { return gf::sigmoid(x); };
  EXPECT_TRUE(has_values(gradient_of_sum(sigmoid, floats({-150, 0, 150})), {0, 0.25, 0}, 1e-30));
}

TEST(Grad, OfALayerNormFollowsItsStatisticsAtEveryOrder) {
  const auto f = gf::compile([](const Tensor& t) {
    return gf::layer_norm(gf::tensor({0.0, 1.0, -2.0}) + gf::tensor({1.0, 0.0, 0.0}) * t, 3)[0];
  });
  const Tensor t = gf::tensor(0.5);
  EXPECT_TRUE(has_values(gf::grad(f)(t), {0.442451151}, 1e-9));
  EXPECT_TRUE(has_values(gf::grad(gf::grad(f))(t), {-0.171270419}, 1e-9));
  EXPECT_TRUE(has_values(gf::grad(gf::grad(gf::grad(f)))(t), {-0.060774016}, 1e-9));
}

TEST(Grad, IsZeroAtTheBoundsOfAClampAndForTheNormOfZero) {
  EXPECT_TRUE(has_values(
      gradient_of_sum([](auto& x) { return gf::clamp(x, -3, 3); }, floats({-3, 3})), {0, 0}));
  EXPECT_TRUE(has_values(
      gradient_of_sum([](auto& x) { return gf::linalg::vector_norm(x); }, floats({0, 0})), {0, 0}));
}

TEST(Grad, OfASoftplusNeverOverflows) {
  EXPECT_TRUE(
      has_values(gradient_of_sum([](auto& x) { return gf::softplus(x); }, floats({-150, 0, 150})),
                 {0, 0.5, 1}));
}

TEST(Grad, OfAPowerIsRightAtZeroAtEveryOrder) {
  using Scalar = std::function<Tensor(const Tensor&)>;
  const Scalar by_number = [](const Tensor& x) { return gf::pow(x, 3); };
  const Scalar by_tensor = [](const Tensor& x) { return gf::pow(x, gf::tensor(3.F)); };
  for (Scalar f :
       {by_number, by_tensor, Scalar(gf::compile(by_number)), Scalar(gf::compile(by_tensor))}) {
    for (const double derivative : {0, 0, 6, 0, 0}) {
      f = gf::grad(f);
      EXPECT_EQ(f(gf::tensor(0.F)).item<double>(), derivative);
    }
  }

  const Scalar power = [](const Tensor& v) { return gf::pow(v[0], v[1]); };
  const auto hessian = [&](const Tensors& in) {
    const auto row = [&](int i) {
      return gf::grad([&](const Tensor& v) { return gf::grad(power)(v)[i]; })(in[0]);
    };
    return gf::stack({row(0), row(1)});
  };
  EXPECT_TRUE(has_values(both_ways(hessian, {floats({4, 0})}), {0, 0.25, 0.25, 1.921812}, 1e-6));
}

TEST(Grad, OfAProductIsRightAtZeros) {
  EXPECT_TRUE(has_values(gradient_of_sum([](auto& x) { return gf::prod(x); }, floats({2, 0, 3})),
                         {0, 6, 0}));
  EXPECT_TRUE(
      has_values(gradient_of_sum([](auto& x) { return gf::cumprod(x, 0); }, floats({2, 0, 3, 0})),
                 {1, 8, 0, 0}));
}

}  // namespace
