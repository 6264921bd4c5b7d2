#include "support/support.h"

namespace {

/// The results, and then the gradients of their squares.
Program with_gradients(const std::function<Tensor(const Tensors&)>& function) {
  return [=](const Tensors& in) {
    gf::GradientTape tape;
    tape.watch(in);
    const Tensor result = function(in);
    Tensors all = tape.gradient(gf::square(result), in);
    all.push_back(result);
    return all;
  };
}

TEST(NativeConvolution, MatchesTheReferenceAroundEachTileSize) {
  const Program program = with_gradients(
      [](const Tensors& in) { return gf::relu(gf::conv2d(in[0], in[1], in[2], {.padding = 1})); });
  for (const auto& [outputs, width] : {std::pair(1, 17), {3, 33}, {4, 1}, {17, 7}, {65, 3}}) {
    const Tensors inputs = {sample({2, 5, 3, width}, gf::float64),
                            sample({outputs, 5, 3, 3}, gf::float64), sample(outputs, gf::float64)};
    EXPECT_TRUE(matches_reference(program, inputs, 1e-10)) << outputs;
  }
}

TEST(NativeConvolution, MatchesTheReferenceWithFewTapsAndManyChannels) {
  const Program program = with_gradients([](const Tensors& in) {
    return gf::conv2d(in[0], in[1], {.stride = {1, 2}, .padding = 1, .groups = 2});
  });
  for (const Tensor& x : other_layouts(sample({3, 2, 9, 19}, gf::float64)))
    EXPECT_TRUE(matches_reference(program, {x, sample({26, 1, 2, 3}, gf::float64)}, 1e-10));
}

TEST(NativeConvolution, ReadsEveryLayoutOfBothOperands) {
  const Program program = with_gradients([](const Tensors& in) {
    return gf::conv1d(in[0], in[1], {.stride = 2, .dilation = 3, .groups = 2});
  });
  for (const Tensor& x : other_layouts(sample({2, 8, 21}))) {
    for (const Tensor& weight : other_layouts(sample({10, 4, 2})))
      EXPECT_TRUE(matches_reference(program, {x, weight}, 1e-3));
  }
}

TEST(NativeConvolution, CoversSeveralBlocksOfRowsAndOfDepth) {
  const Program program = [](const Tensors& in) { return Tensors{gf::conv1d(in[0], in[1])}; };
  EXPECT_TRUE(matches_reference(
      program, {sample({3, 1, 500}, gf::int32, -9, 9), sample({9, 1, 2}, gf::int32, -9, 9)}));
  EXPECT_TRUE(matches_reference(
      program, {sample({1, 400, 9}, gf::int32, -9, 9), sample({5, 400, 3}, gf::int32, -9, 9)}));
}

TEST(NativeConvolution, ItsBiasAndActivationAreItsEpilogue) {
  const auto kernels = [](const auto& layer) {
    const auto compiled = gf::compile(layer);
    compiled(sample({2, 8, 9, 9}), sample({16, 8, 3, 3}), sample(16));
    return compiled.stats().kernels;
  };
  using In = const Tensor&;
  EXPECT_EQ(kernels([](In x, In w, In b) { return gf::relu(gf::conv2d(x, w, b)); }),
            kernels([](In x, In w, In) { return gf::conv2d(x, w); }));
}

TEST(NativePooling, MatchesTheReferenceAroundEachVectorWidth) {
  const Program program = with_gradients([](const Tensors& in) {
    return gf::max_pool2d(in[0], 2, {.ceil_mode = true}) +
           gf::avg_pool2d(in[0], 3, {.stride = 2, .padding = 1});
  });
  for (const int width : {1, 2, 7, 8, 15, 16, 17, 32, 33, 67})
    EXPECT_TRUE(matches_reference(program, {sample({3, 5, width})}, 1e-5)) << width;
}

TEST(NativeWindows, OneCaptureServesManyImageSizes) {
  const Tensor first = sample({6, 2, 3, 3}, gf::float64);
  const Tensor second = sample({6, 2, 2, 2}, gf::float64);
  const Program network = with_gradients([&](const Tensors& in) {
    const Tensor pooled =
        gf::max_pool2d(gf::conv2d(in[0], first, {.padding = 1}), 2, {.ceil_mode = true});
    return gf::interpolate(gf::conv_transpose2d(pooled, second, {.stride = 2}),
                           {.scale_factor = {2}, .mode = gf::Interpolation::Bilinear});
  });
  const auto compiled = gf::compile(network, {.dynamic = true, .fullgraph = true});
  for (const auto& [height, width] : {std::pair(6, 9), {3, 4}, {17, 5}, {8, 35}}) {
    const Tensors inputs = {sample({height / 2 + 1, 2, height, width}, gf::float64)};
    const Tensors expected = network(inputs);
    const Tensors found = compiled(inputs);
    for (size_t i = 0; i < found.size(); ++i) EXPECT_TRUE(close(found[i], expected[i], 1e-10));
  }
  EXPECT_EQ(compiled.stats().captures, 1);
}

}  // namespace
