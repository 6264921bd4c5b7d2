#include "support/support.h"

namespace {

using Scalar = std::function<Tensor(const Tensors&)>;

struct Case {
  const char* name;
  std::vector<gf::Shape> shapes;
  Scalar function;
};

/// Unequal weights, so that a gradient in the wrong place shows.
Tensor weighted_sum(const Tensor& x) {
  const Tensor weights = gf::arange(x.numel(), {gf::float64}) * 0.37 + 1;
  return gf::sum(gf::flatten(x) * weights);
}

Tensors central_differences(const Scalar& function, const Tensors& inputs) {
  constexpr double step = 1e-6;
  Tensors gradients;
  for (size_t which = 0; which < inputs.size(); ++which) {
    const std::vector<double> values = inputs[which].to_vector<double>();
    std::vector<double> slopes;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto at = [&](double shift) {
        std::vector<double> moved = values;
        moved[i] += shift;
        Tensors arguments = inputs;
        arguments[which] = gf::reshape(gf::tensor(moved), inputs[which].shape());
        return function(arguments).item<double>();
      };
      slopes.push_back((at(step) - at(-step)) / (2 * step));
    }
    gradients.push_back(gf::reshape(gf::tensor(slopes), inputs[which].shape()));
  }
  return gradients;
}

void expect_right_gradient(const Scalar& function, const Tensors& inputs) {
  const Tensors expected =
      central_differences(gf::compile(function, {.backend = "reference"}), inputs);
  const std::array<std::pair<const char*, Tensors>, 4> runs = {{
      {"grad(f)", gf::grad(function)(inputs)},
      {"compile(grad(f))", gf::compile(gf::grad(function))(inputs)},
      {"grad(compile(f))", gf::grad(gf::compile(function))(inputs)},
      {"grad(compile(f)), symbolic", gf::grad(gf::compile(function, {.dynamic = true}))(inputs)},
  }};
  for (const auto& [way, gradients] : runs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      EXPECT_TRUE(close(gradients[i], expected[i], 2e-6)) << way << ", input " << i;
    }
  }
}

using List = const Tensors&;

std::vector<Case> basic_cases() {
  const std::vector<gf::Shape> one = {{3, 4}};
  const std::vector<gf::Shape> two = {{3, 1, 4}, {2, 1}};
  return {
      {"add", two, [](List x) { return x[0] + x[1]; }},
      {"sub", two, [](List x) { return -x[0] - x[1]; }},
      {"mul", two, [](List x) { return x[0] * x[1]; }},
      {"div", two, [](List x) { return x[0] / (x[1] + 3); }},
      {"maximum", two, [](List x) { return gf::maximum(x[0], x[1]); }},
      {"minimum", two, [](List x) { return gf::minimum(x[0], x[1]); }},
      {"where", two, [](List x) { return gf::where(x[0] > 0, x[0], x[1]); }},
      {"abs", one, [](List x) { return gf::abs(x[0]) + gf::sign(x[0]); }},
      {"relu", one, [](List x) { return gf::relu(x[0]); }},
      {"sqrt", one, [](List x) { return gf::sqrt(x[0] + 3); }},
      {"exp", one, [](List x) { return gf::exp(x[0]); }},
      {"log", one, [](List x) { return gf::log(x[0] + 3); }},
      {"log2", one, [](List x) { return gf::log2(x[0] + 3); }},
      {"hypot", two, [](List x) { return gf::hypot(x[0], x[1]); }},
      {"tanh", one, [](List x) { return gf::tanh(x[0]); }},
      {"sum", {{2, 3, 2}}, [](List x) { return gf::sum(x[0], {0, 2}); }},
      {"mean", one, [](List x) { return gf::mean(x[0], 0, {.keepdim = true}); }},
      {"amax", one, [](List x) { return gf::amax(x[0], 1); }},
      {"amin", one, [](List x) { return gf::amin(x[0]); }},
      {"rsqrt", one, [](List x) { return gf::rsqrt(x[0] + 3) + gf::reciprocal(x[0] - 3); }},
      {"sigmoid", one,
       [](List x) { return gf::sigmoid(x[0]) + gf::silu(x[0]) * gf::leaky_relu(x[0]); }},
      {"variance", one, [](List x) { return gf::var(x[0], 1) + gf::std(x[0], 1); }},
      {"logsumexp", one, [](List x) { return gf::logsumexp(x[0], 0); }},
      {"rms_norm", {{3, 4}, 4}, [](List x) { return gf::rms_norm(x[0], 4, {x[1]}); }},
      {"index_add",
       {{3, 2}, {2, 2}},
       [](List x) { return gf::index_add(x[0], 0, gf::tensor({1, 1}), x[1]); }},
      {"softmax", one, [](List x) { return gf::softmax(x[0], 0); }},
      {"log_softmax", one, [](List x) { return gf::log_softmax(x[0], 1); }},
      {"permute", {{2, 3, 2}}, [](List x) { return gf::contiguous(gf::permute(x[0], {2, 0, 1})); }},
      {"narrow", one, [](List x) { return gf::narrow(x[0], 1, 1, 2) * x[0][2][0]; }},
      {"expand", {{3, 1}}, [](List x) { return gf::reshape(gf::expand(x[0], {2, 3, 2}), {4, 3}); }},
      {"gather", one, [](List x) { return gf::gather(x[0], 1, gf::tensor({{3, 3}, {0, 1}})); }},
      {"index_select", one,
       [](List x) { return gf::index_select(x[0], 0, gf::tensor({2, 0, 2})); }},
      {"matmul", {{2, 1, 3, 2}, {2, 2, 3}}, [](List x) { return gf::matmul(x[0], x[1]); }},
      {"matvec", {{3, 4}, 4}, [](List x) { return gf::matmul(x[0], x[1]); }},
      {"linear", {{2, 2, 3}, {4, 3}, 4}, [](List x) { return gf::linear(x[0], x[1], x[2]); }},
      {"cross_entropy", one, [](List x) { return gf::cross_entropy(x[0], gf::tensor({3, 0, 3})); }},
      {"mse_loss", {{3, 2}, {3, 2}}, [](List x) { return gf::mse_loss(x[0], x[1]); }},
  };
}

std::vector<Case> further_cases() {
  using namespace gf::linalg;
  const std::vector<gf::Shape> one = {{3, 4}};
  const std::vector<gf::Shape> system = {{2, 3, 3}, {3, 2}};
  static constexpr auto dominant = [](const Tensor& a) {
    return a + gf::transpose(a, -1, -2) + 8 * gf::eye(3);
  };
  return {
      {"circular", one, [](List x) { return gf::sin(x[0]) * gf::cos(x[0]) + gf::tan(x[0]); }},
      {"inverse", one,
       [](List x) { return gf::asin(x[0] / 2) * gf::acos(x[0] / 2) + gf::atan(x[0]); }},
      {"hyperbolic", one, [](List x) { return gf::sinh(x[0]) * gf::cosh(x[0]) + gf::erf(x[0]); }},
      {"near_zero", one,
       [](List x) { return gf::expm1(x[0]) * gf::log1p(x[0] / 2) + gf::floor(x[0]); }},
      {"binary",
       {4, 4},
       [](List x) {
         return gf::pow(x[0] + 2, x[1]) + gf::atan2(x[0], x[1]) + (x[0] * 5) % (x[1] + 2);
       }},
      {"prod", one,
       [](List x) { return gf::prod(x[0], 0) + gf::cumprod(x[0], 1) + gf::cumsum(x[0], 0); }},
      {"concat",
       {{2, 3}, {2, 1}},
       [](List x) { return gf::flip(gf::concat({x[0], x[1], x[0]}, 1), 0); }},
      {"scatter",
       {{3, 2}, {3, 2}},
       [](List x) { return gf::scatter(x[0], 0, gf::tensor({{1, 0}, {1, 2}, {0, 0}}), x[1]); }},
      {"conv",
       {{2, 4, 6}, {4, 4, 2}},
       [](List x) { return gf::conv1d(x[0], x[1], {.padding = 1, .dilation = 2}) / 4; }},
      {"strided_conv",
       {{1, 2, 4, 3}, {2, 1, 3, 2}},
       [](List x) { return gf::conv2d(x[0], x[1], {.stride = 2, .padding = 1, .groups = 2}); }},
      {"pool",
       {{1, 4, 5}},
       [](List x) {
         return gf::max_pool2d(x[0], 2, {.stride = 1}) * gf::avg_pool2d(x[0], 2, {.stride = 1});
       }},
      {"solve", system, [](List x) { return solve(x[0] + 4 * gf::eye(3), x[1]); }},
      {"triangular", system,
       [](List x) { return solve_triangular(x[0] + 4 * gf::eye(3), x[1], {.upper = true}); }},
      {"cholesky",
       {{3, 3}},
       [](List x) {
         return cholesky(dominant(x[0])) + slogdet(x[0] - 4 * gf::eye(3)).logabsdet / 9;
       }},
  };
}

std::vector<Case> cases() {
  std::vector<Case> all = basic_cases();
  for (Case& further : further_cases()) all.push_back(std::move(further));
  return all;
}

class FiniteDifferences : public testing::TestWithParam<size_t> {
 protected:
  Tensors inputs() const {
    Tensors tensors;
    for (const gf::Shape& shape : tested.shapes)
      tensors.push_back(sample(shape, gf::float64, -1, 1));
    return tensors;
  }

  Case tested = cases()[GetParam()];
};

TEST_P(FiniteDifferences, AgreeWithTheGradient) {
  expect_right_gradient([&](const Tensors& x) { return weighted_sum(tested.function(x)); },
                        inputs());
}

TEST_P(FiniteDifferences, AgreeWithTheGradientOfACompiledGradient) {
  const auto inner =
      gf::compile([&](const Tensors& x) { return weighted_sum(gf::tanh(tested.function(x))); });
  expect_right_gradient([&](const Tensors& x) { return weighted_sum(gf::grad(inner)(x)[0]) / 10; },
                        inputs());
}

INSTANTIATE_TEST_SUITE_P(Operations, FiniteDifferences, testing::Range<size_t>(0, cases().size()),
                         [](const auto& test) { return cases()[test.param].name; });

}  // namespace
