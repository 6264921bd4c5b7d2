#include <gradfuse/eigen.h>

#include <thread>

#include "support/allocations.h"
#include "support/support.h"

namespace {

using gf::Prepared;
using gf::Status;
using gf::compiler::GraphCaptureError;

/// One run on `float32` values, which must not allocate.
Tensors run_prepared(Prepared& prepared, const Tensors& arguments, const Tensors& like) {
  std::vector<Prepared::Input> inputs;
  for (const Tensor& x : arguments) inputs.emplace_back(x.data<float>(), x.numel().specialize());
  std::vector<std::vector<float>> values;
  for (const Tensor& x : like) values.emplace_back(x.numel().specialize(), NAN);
  const std::vector<Prepared::Output> outputs(values.begin(), values.end());
  const int64_t before = allocations_so_far();
  const Status status = prepared.run(inputs, outputs);
  EXPECT_EQ(allocations_so_far(), before);
  EXPECT_EQ(status, Status::Ok);
  Tensors results;
  for (size_t i = 0; i < like.size(); ++i)
    results.push_back(gf::reshape(gf::tensor(values[i]), like[i].shape()));
  return results;
}

TEST(Prepare, TheCounterSeesAllocations) {
  const int64_t before = allocations_so_far();
  const Tensor x = gf::exp(sample({1000}));
  EXPECT_GT(allocations_so_far(), before);
}

TEST(NativePrepare, RunsLargeWorkLoopsAndBranchesWithNoAllocation) {
  const gf::nn::Linear layer(64, 300);
  const auto inner = gf::compiler::nested_compile_region(
      [&](const Tensor& x) { return gf::softmax(layer(x), 1); });
  const auto gradient = gf::compile(gf::grad([&](const Tensor& x) {
    const auto step = [](const Tensor& sum, const Tensor& row) {
      const Tensor next = gf::cond(
          gf::sum(row) > 0, [&](const Tensor& s) { return s + row; },
          [](const Tensor& s) { return gf::sin(s); }, sum);
      return std::pair(next, next);
    };
    const Tensor square = gf::narrow(x, 0, 0, 64) + 30 * gf::eye(64);
    return gf::sum(gf::square(inner(x))) +
           gf::mean(gf::scan(step, gf::zeros(64), gf::narrow(x, 0, 0, 9)).second) +
           gf::sum(gf::linalg::inv(square));
  }));
  Prepared prepared = gradient.prepare(gf::zeros({2001, 64}));
  EXPECT_EQ(gradient.stats().calls, 0);
  for (int call = 0; call < 2; ++call) {
    const Tensor x = sample({2001, 64});
    EXPECT_TRUE(close(run_prepared(prepared, {x}, {x})[0], gradient(x), 1e-5));
  }
}

TEST(NativePrepare, RunsUpdatesCheckpointsAndTheGradientOfABoundedLoop) {
  const auto gradient_with = [](const gf::WhileOptions& options) {
    return gf::compile(gf::grad([options](const Tensor& x) {
      const auto write = [](const Tensor& table, const Tensor& i) {
        return std::pair(gf::index_put(table, {i}, gf::tanh(table[i - 1] + table[i])), i);
      };
      const Tensor table = gf::scan(write, x, gf::arange(1, 30), {.checkpoint = true}).first;
      const Tensor small = gf::narrow(gf::narrow(table, 0, 9, 3), 1, 0, 3);
      const Tensor grown = gf::while_loop(
          [](const Tensor& m) { return gf::sum(m) < 100; },
          [&](const Tensor& m) { return gf::matmul(m, gf::abs(small) + 1); }, gf::eye(3), options);
      return gf::mean(grown) + gf::sum(gf::linalg::inv(table + 40 * gf::eye(150)));
    }));
  };
  const Tensor x = sample({150, 150});
  Prepared prepared = gradient_with({.max_steps = 20}).prepare(x);
  EXPECT_TRUE(close(run_prepared(prepared, {x}, {x})[0], gradient_with({})(x), 1e-5));
  EXPECT_RAISES(gf::AutodiffError, gradient_with({}).prepare(x),
                "needs a while_loop with max_steps");
}

TEST(Prepare, TakesTreesAndKeepsTheValuesOfVariables) {
  const Variable weight(floats({1, 2}));
  const Tensor fixed = floats({7});
  const gf::Function<Tensors(std::pair<Tensor, Tensor>, double)> f =
      gf::compile([&](const std::pair<Tensor, Tensor>& in, double scale) {
        const Tensor y = in.first * weight * scale;
        return Tensors{y, y, in.second, fixed, weight.value(), gf::zeros(0)};
      });
  Prepared prepared = f.prepare({gf::zeros(2), gf::flip(gf::zeros(3), 0)}, 10);
  const Tensors wanted = f({floats({3, 4}), floats({5, 6, 7})}, 10);
  weight.assign(gf::zeros(2));
  const Tensors got = run_prepared(prepared, {floats({3, 4}), floats({5, 6, 7})}, wanted);
  for (size_t i = 0; i < got.size(); ++i) EXPECT_TRUE(close(got[i], wanted[i]));
}

TEST(Prepare, WrongBuffersAndValuesGiveAStatus) {
  const auto pick = gf::compile([](const Tensor& x, const Tensor& at) {
    return gf::index_add(x, 0, gf::floor_divide(12, at), gf::ones(2));
  });
  Prepared prepared = pick.prepare(gf::zeros(4), gf::ones(2, {gf::int64}));
  std::array<float, 4> x = {1, 2, 3, 4};
  std::array<float, 12> memory = {};
  const std::span<float> out = std::span(memory).subspan(4, 4);
  std::array<double, 4> wide = {};
  using At = std::array<int64_t, 2>;
  const At at = {4, 12};

  const int64_t before = allocations_so_far();
  const std::array got = {
      prepared.run({x}, {out}),
      prepared.run({x, at}, {}),
      prepared.run({x, at}, {out.first(3)}),
      prepared.run({memory, at}, {out}),
      prepared.run({x, at}, {wide}),
      prepared.run({x, at}, {x}),
      prepared.run({std::span(memory).subspan(1, 4), at}, {out}),
      prepared.run({x, at}, {{static_cast<float*>(nullptr), 4}}),
      prepared.run({x, At{3, 12}}, {out}),
      prepared.run({x, At{-2, 12}}, {out}),
      prepared.run({x, At{0, 12}}, {out}),
      prepared.run({x, at}, {out}),
  };
  EXPECT_EQ(allocations_so_far(), before);
  using enum Status;
  EXPECT_THAT(
      got, testing::ElementsAre(WrongSize, WrongSize, WrongSize, WrongSize, WrongDType, BadBuffer,
                                BadBuffer, BadBuffer, BadIndex, BadIndex, BadValue, Ok));
  EXPECT_THAT(memory, testing::ElementsAre(0, 0, 0, 0, 1, 3, 3, 5, 0, 0, 0, 0));
  EXPECT_EQ(to_string(BadIndex), "BadIndex");
}

TEST(Prepare, CopiesRunOnManyThreadsAndOutliveTheFunction) {
  const auto work = [](const Tensor& x) { return gf::matmul(gf::tanh(gf::matmul(x, x)), x); };
  const Prepared prepared = gf::compile(work).prepare(gf::zeros({40, 40}));
  gf::compiler::reset();
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, own = prepared, x = sample({40, 40})]() mutable {
      const Tensor wanted = work(x);
      for (int call = 0; call < 50; ++call)
        EXPECT_TRUE(close(run_prepared(own, {x}, {x})[0], wanted, 1e-4));
    });
  }
}

TEST(Prepare, NamesWhatItCannotDo) {
  const Tensor x = sample({2});
  const Variable total(gf::zeros(2));
  const auto prepare = [&](const auto& fn,
                           const gf::CompileOptions& options = {.name = "control"}) {
    return gf::compile(fn, options).prepare(x);
  };
  EXPECT_RAISES(GraphCaptureError, prepare([&](const Tensor& in) { total += in; }),
                "control assigns to a variable");
  EXPECT_RAISES(GraphCaptureError, prepare([](const Tensor& in) { return gf::dropout(in, 0.5); }),
                "control draws random numbers");
  EXPECT_RAISES(GraphCaptureError,
                prepare([](const Tensor& in) { return in * in[0].item<float>(); }),
                "cannot read the value");
  EXPECT_RAISES(GraphCaptureError,
                prepare(gf::compiler::allow_in_graph([](const Tensor& in) { return in; })),
                "cannot be prepared");
  EXPECT_RAISES(gf::Error, prepare([](const Tensor& in) { return in; }, {.backend = "reference"}),
                "\"reference\"");
  EXPECT_TRUE(has_values(total.value(), {0, 0}));
}

TEST(Eigen, ConvertsMatricesVectorsBlocksAndExpressions) {
  const Eigen::Matrix<double, 2, 3> matrix{{1, 2, 3}, {4, 5, 6}};
  const Tensor x = gf::from_eigen(matrix);
  EXPECT_TRUE(close(x, floats({1, 2, 3, 4, 5, 6}, {2, 3}).to(gf::float64)));
  EXPECT_TRUE(close(gf::from_eigen(2 * matrix.row(1).array()), 2 * x[1]));
  EXPECT_TRUE(close(gf::from_eigen(matrix.transpose().cast<float>()),
                    gf::transpose(x, 0, 1).to(gf::float32)));

  Eigen::MatrixXd resized;
  gf::copy_to(gf::transpose(x, 0, 1), resized);
  EXPECT_EQ(resized, matrix.transpose());
  gf::copy_to(floats({7, 8}), resized.row(2));
  gf::copy_to(floats({0, 0, 9}), resized.col(0));
  EXPECT_TRUE(has_values(gf::from_eigen(resized), {0, 4, 0, 5, 9, 8}));
  Eigen::ArrayXi integers;
  gf::copy_to(x[0], integers);
  EXPECT_TRUE(has_values(gf::from_eigen(integers), {1, 2, 3}));

  Eigen::Matrix2d fixed;
  EXPECT_RAISES(gf::ShapeError, gf::copy_to(x, fixed), "fits 2 rows and 2 columns, but got [2, 3]");
  EXPECT_RAISES(gf::ShapeError, gf::copy_to(x[0], resized.row(0)), "but got [3]");
  EXPECT_RAISES(gf::ShapeError, gf::copy_to(gf::zeros({1, 2, 2}), resized), "but got [1, 2, 2]");
}

TEST(Eigen, GivesBuffersForAPreparedCall) {
  Prepared jacobian = gf::compile(gf::jacfwd([](const Tensor& x) {
                        return gf::narrow(x, 0, 0, 2) * x[2];
                      })).prepare(gf::zeros(3, {gf::float64}));
  const Eigen::Vector3d x{1, 2, 3};
  Eigen::Matrix<double, 2, 3, Eigen::RowMajor> found;
  ASSERT_EQ(jacobian.run({gf::as_span(x)}, {gf::as_span(found)}), Status::Ok);
  EXPECT_EQ(found, (Eigen::Matrix<double, 2, 3>{{3, 0, 1}, {0, 3, 2}}));
}

}  // namespace
