#include "support/support.h"

namespace {

struct Mlp final : gf::nn::Module<Mlp> {
  gf::nn::Linear hidden{784, 256}, out{256, 10};
  GRADFUSE_FIELDS(hidden, out)
  Tensor forward(const Tensor& x) const { return out(gf::relu(hidden(x))); }
};

struct Trainer {
  explicit Trainer(const gf::CompileOptions& options = {})
      : step(gf::compile(
            [this](const Tensor& x, const Tensor& y) {
              gf::GradientTape tape;
              Tensor loss = gf::cross_entropy(model(x), y);
              adam.step(tape.gradient(loss, adam.parameters()));
              return loss;
            },
            options)) {}

  /// The parameters, and all of the optimiser's state.
  Tensors state() const {
    Tensors values;
    for (const gf::tree::Leaf& leaf : gf::tree::flatten(adam).leaves)
      values.push_back(leaf.value());
    return values;
  }

  Mlp model;
  gf::optim::Adam adam{gf::parameters(model)};
  gf::Function<Tensor(Tensor, Tensor)> step;
};

TEST(Module, ListsEachTrainableCellOnceByName) {
  Mlp model;
  model.out.bias = model.hidden.bias;
  std::vector<std::string> names;
  for (const auto& [name, variable] : gf::named_parameters(model)) names.push_back(name);
  EXPECT_THAT(names, testing::ElementsAre("hidden.weight", "hidden.bias", "out.weight"));
  static_assert(!std::is_copy_constructible_v<Mlp>);
}

TEST(Linear, StartsUniformWithinItsBound) {
  const gf::nn::Linear layer(100, 50, {.bias = false, .dtype = gf::float64});
  EXPECT_EQ(layer.weight.shape(), gf::Shape({50, 100}));
  EXPECT_FALSE(layer.bias);
  EXPECT_NEAR(gf::amax(layer.weight).item<double>(), 0.099, 0.001);
  EXPECT_NEAR(gf::amin(layer.weight).item<double>(), -0.099, 0.001);
  EXPECT_RAISES(gf::ShapeError, gf::nn::Linear(-1, 2), "must not be negative");
  EXPECT_RAISES(gf::ShapeError, layer(gf::ones(3, {gf::float64})), "training_test.cpp:");
}

TEST(Training, TheStepIsOneCaptureOfElevenKernelsAndLearnsAsTheEagerOneDoes) {
  const Tensor x = sample({128, 784}, gf::float32, 0, 1);
  const Tensor y = sample(128, gf::int64, 0, 10);
  gf::manual_seed(1);
  const Trainer compiled({.fullgraph = true});
  gf::manual_seed(1);
  const Trainer eager({.disable = true});
  Tensor loss;
  for (int i = 0; i < 60; ++i) {
    loss = compiled.step(x, y);
    if (i < 5) {
      EXPECT_TRUE(close(loss, eager.step(x, y), 1e-4));
    }
  }
  EXPECT_LT(loss.item<float>(), 0.5);
  EXPECT_EQ(compiled.step.stats().captures, 1);
  // Five contractions, three for the loss, two for the biases, and Adam's scalars.
  EXPECT_EQ(compiled.step.stats().kernels, 11);
}

TEST(Training, BadInputNamesItsCauseAndLeavesTheModelUnchanged) {
  const Tensor x = sample({4, 784});
  const Tensor y = gf::tensor({1, 2, 3, 4});
  for (const bool disable : {false, true}) {
    const Trainer trainer({.disable = disable});
    trainer.step(x, y);
    const Tensors before = trainer.state();
    EXPECT_RAISES(gf::ShapeError, trainer.step(sample({4, 783}), y), "and float32[256, 784]");
    EXPECT_RAISES(gf::ShapeError, trainer.step(x, gf::tensor({1, 2})), "need labels of shape");
    EXPECT_RAISES(gf::DTypeError, trainer.step(x.to(gf::float64), y), "one dtype, but got float64");
    EXPECT_RAISES(gf::DTypeError, trainer.step(x, y / 1), "the labels must be integers");
    EXPECT_RAISES(gf::IndexError, trainer.step(x, gf::tensor({1, 2, 10, 4})),
                  "cross_entropy: each label must be in [0, 10), but got 10 (training_test.cpp:");
    const Tensors after = trainer.state();
    for (size_t i = 0; i < before.size(); ++i) EXPECT_TRUE(close(after[i], before[i]));
  }
}

}  // namespace
