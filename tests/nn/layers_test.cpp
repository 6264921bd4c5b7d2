#include "support/support.h"

namespace {

namespace nn = gf::nn;
using testing::ElementsAre;

template <class Tree>
std::vector<std::string> paths_of(const Tree& tree) {
  std::vector<std::string> paths;
  for (const auto& [path, leaf] : gf::tree::flatten_with_path(tree)) paths.push_back(path);
  return paths;
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): the layers are built with these variables.
TEST(Sequential, NamesItsLayersByPositionAndIsRebuiltByTransforms) {
  const nn::Sequential model(
      nn::Conv1d(2, 3, 2, {.bias = false}), gf::relu, nn::BatchNorm1d(3, {.affine = false}),
      [](const Tensor& x) { return gf::flatten(x, 1); }, nn::Dropout(1), nn::Linear(12, 1));
  EXPECT_THAT(paths_of(model), ElementsAre("0.weight", "2.running_mean", "2.running_var",
                                           "2.num_batches_tracked", "5.weight", "5.bias"));
  const Tensor x = sample({4, 2, 5});
  const auto run = gf::compile([](const auto& own, const Tensor& input) { return own(input); },
                               {.fullgraph = true});
  EXPECT_TRUE(close(run(model, x), gf::expand(*std::get<5>(model.layers).bias, {4, 1})));
  EXPECT_EQ(std::get<2>(model.layers).num_batches_tracked->item<int>(), 1);

  const gf::PhaseScope evaluating(gf::Phase::Eval);
  const auto gradient = gf::grad([&](const auto& own) { return gf::sum(own(x)); })(model);
  EXPECT_TRUE(has_values(*std::get<5>(gradient.layers).bias, {4}));
  EXPECT_TRUE(close(run(model, x), model(x), 1e-6));
}

TEST(Recurrent, LayersHavePyTorchsNamesAndGoOnFromTheirState) {
  EXPECT_THAT(
      paths_of(nn::GRU(2, 3, {.num_layers = 2, .bias = false, .bidirectional = true})),
      ElementsAre("weight_ih_l0", "weight_hh_l0", "weight_ih_l0_reverse", "weight_hh_l0_reverse",
                  "weight_ih_l1", "weight_hh_l1", "weight_ih_l1_reverse", "weight_hh_l1_reverse"));
  const nn::LSTM lstm(2, 3, {.num_layers = 2});
  const Tensor x = sample({6, 4, 2});
  const auto [first, state] = lstm(gf::narrow(x, 0, 0, 2));
  EXPECT_TRUE(close(gf::concat({first, gf::clone(lstm)(gf::narrow(x, 0, 2, 4), state).first}),
                    lstm(x).first, 1e-6));
  EXPECT_RAISES(gf::ShapeError, lstm(x, std::pair(x, x)),
                "LSTM: a state must have the shape [2, 4, 3]");
}

TEST(Cast, ConvertsFloatsAndKeepsTiesAndCounters) {
  const nn::BatchNorm2d norm(2);
  const auto [first, tied] =
      nn::cast(std::pair(gf::tree::flatten(norm).leaves, *norm.weight), gf::float64);
  EXPECT_EQ(first[0].variable()->id(), tied.id());
  EXPECT_EQ(tied.dtype(), gf::float64);
  EXPECT_FALSE(first[2].variable()->trainable());
  EXPECT_EQ(first[4].value().dtype(), gf::int64);
  EXPECT_EQ(norm.weight->dtype(), gf::float32);
  EXPECT_RAISES(gf::DTypeError, nn::cast(norm, gf::int32), "floating-point");
}

// NOLINTEND(bugprone-unchecked-optional-access)

TEST(Layers, NameWhatIsWrongWithTheirSizes) {
  EXPECT_RAISES(gf::ShapeError, nn::Conv2d(3, 4, 3, {.groups = 2}), "Conv2d: groups must divide");
  EXPECT_RAISES(gf::ShapeError, nn::Conv3d(3, 4, {1, 2}), "Conv3d: kernel_size");
  EXPECT_RAISES(gf::IndexError, nn::Embedding(3, 4, {.padding_idx = 3}), "padding_idx");
  EXPECT_RAISES(gf::ShapeError, nn::GroupNorm(2, 3), "num_groups must divide");
  EXPECT_RAISES(gf::ShapeError, nn::RMSNorm(-1), "RMSNorm: the sizes must not be negative");
  EXPECT_RAISES(gf::ShapeError, nn::BatchNorm2d(3)(gf::ones({2, 3})), "BatchNorm2d: needs 4 axes");
  EXPECT_RAISES(gf::Error, nn::Dropout(1.5), "[0, 1]");
  EXPECT_RAISES(gf::ShapeError, nn::MultiheadAttention(5, 2), "num_heads must divide");
  const Tensor x = sample({3, 2, 4});
  EXPECT_RAISES(gf::ShapeError,
                nn::MultiheadAttention(4, 2)(x, x, x, nn::AttentionCall{gf::ones({3, 2})}),
                "key_padding_mask must have the shape [2, 3]");
  EXPECT_RAISES(gf::ShapeError, nn::init::xavier_uniform(Variable(gf::ones(3))), "two axes");
}

}  // namespace
