#include <map>

#include "support/support.h"

namespace {

enum class Mode : uint8_t { Fast, Exact };

struct Block {
  Variable weight;
  std::optional<Tensor> mask;
  Mode mode;
  std::string name;
  GRADFUSE_FIELDS(weight, mask, mode, name)
};

struct Swapped {
  Tensor a, b;
  GRADFUSE_FIELDS(b, a)
};

auto nested() {
  const Variable tied(floats({1, 2}));
  return std::map<std::string, std::vector<Block>>{
      {"layers",
       {{tied, floats({3}), Mode::Exact, "first"}, {tied, std::nullopt, Mode::Fast, ""}}}};
}

TEST(Tree, NamesItsLeavesByPath) {
  std::vector<std::string> paths;
  for (const auto& [path, leaf] : gf::tree::flatten_with_path(nested())) paths.push_back(path);
  EXPECT_THAT(paths, testing::ElementsAre("layers.0.weight", "layers.0.mask", "layers.1.weight"));
}

TEST(Tree, IsRebuiltWithItsStaticValues) {
  const auto before = nested();
  const gf::tree::Flat flat = gf::tree::flatten(before);
  const auto after = gf::tree::unflatten<decltype(nested())>(flat.structure, flat.leaves);
  const Block& block = after.at("layers")[0];
  EXPECT_EQ(block.name, "first");
  EXPECT_EQ(block.mode, Mode::Exact);
  EXPECT_EQ(block.weight.id(), before.at("layers")[0].weight.id());
  EXPECT_RAISES(gf::ShapeError, gf::tree::unflatten<decltype(nested())>(flat.structure, {}),
                "leaves");
}

TEST(Tree, MapsOverSeveralTrees) {
  const auto sum = gf::tree::map(gf::add, nested(), nested());
  EXPECT_TRUE(has_values(sum.at("layers")[1].weight, {2, 4}));
  EXPECT_FALSE(sum.at("layers")[1].weight.trainable());
  EXPECT_RAISES(gf::ShapeError, gf::tree::map(gf::add, Tensors(1), Tensors(2)), "same lengths");
}

TEST(Tree, ACloneHasNewCellsAndKeepsTies) {
  const auto original = nested();
  const std::vector<Block> copy = gf::clone(original).at("layers");
  copy[0].weight += 10;
  EXPECT_TRUE(has_values(copy[1].weight, {11, 12}));
  EXPECT_TRUE(has_values(original.at("layers")[0].weight, {1, 2}));
}

TEST(Tree, FieldsOutOfOrderAreRefused) {
  EXPECT_RAISES(gf::Error, gf::tree::flatten(Swapped()), "in their order, but got (b, a)");
}

}  // namespace
