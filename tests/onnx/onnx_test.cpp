#include "onnx/writer.h"
#include "support/support.h"

namespace {

class Onnx : public testing::Test {
 protected:
  gf::onnx::Model loaded(std::string_view bytes) const {
    return gf::onnx::load(onnx_writer::saved(folder_.path() / "model.onnx", bytes));
  }

  static Tensor classified(const gf::onnx::Model& model, const Tensor& x) {
    const auto weights = model.weights();
    return gf::tanh(gf::matmul(gf::flatten(x, 1), weights.at("out.weight")) +
                    weights.at("out.bias"));
  }

  TemporaryFolder folder_;
};

TEST_F(Onnx, TakesInputsInOrderOrByName) {
  const gf::onnx::Model model = loaded(onnx_writer::classifier());
  const Tensor x = sample({5, 2, 2}), wanted = classified(model, x);
  EXPECT_TRUE(close(model(x), wanted, 1e-6));
  EXPECT_TRUE(close(model({{"pixels", x}}), wanted, 1e-6));
  EXPECT_TRUE(close(model(Tensors{x}).at("scores"), wanted, 1e-6));
  EXPECT_EQ(model.inputs()[0].shape, (std::vector<gf::onnx::Port::Size>{"batch", 2, 2}));
  EXPECT_RAISES(gf::ShapeError, model(x, x), "needs the inputs \"pixels\", but got 2");
  EXPECT_RAISES(gf::ShapeError, model({{"pixel", x}}),
                "the inputs are \"pixels\", but got \"pixel\"");
  EXPECT_RAISES(gf::ShapeError, model(x[0]), "must be float32[batch, 2, 2], but got float32[2, 2]");
  EXPECT_RAISES(gf::DTypeError, model(x.to(gf::float64)), "but got float64[5, 2, 2]");
  EXPECT_RAISES(gf::IndexError, model(x).at("score"), "the outputs are \"scores\"");
}

TEST_F(Onnx, OneGraphServesEveryBatchSize) {
  const gf::onnx::Model model = loaded(onnx_writer::classifier());
  const auto compiled = gf::compile(std::cref(model), {.dynamic = true, .fullgraph = true});
  for (const int64_t batch : {3, 8, 5}) {
    const Tensor x = sample({batch, 2, 2});
    EXPECT_TRUE(close(compiled(x), classified(model, x), 1e-6));
  }
  EXPECT_EQ(compiled.stats().captures, 1);
}

TEST_F(Onnx, TransformsTakeIt) {
  const gf::onnx::Model model = loaded(onnx_writer::classifier());
  const Tensor x = sample({3, 2, 2});
  const auto total = [&](const Tensor& x) { return gf::sum(model(x)); };
  const auto by_hand = [&](const Tensor& x) { return gf::sum(classified(model, x)); };
  EXPECT_TRUE(close(gf::hessian(total)(x), gf::hessian(by_hand)(x), 1e-5));
  EXPECT_TRUE(close(gf::vmap(std::cref(model))(gf::stack({x, -x}))[1], model(-x), 1e-6));
  const gf::onnx::Model slopes =
      gf::grad([&](const gf::onnx::Model& own) { return gf::sum(own(x)); })(model);
  EXPECT_TRUE(
      close(slopes.state_dict().at("out.bias"), gf::sum(1 - gf::square(model(x)), 0), 1e-5));

  gf::Prepared prepared = gf::compile(std::cref(model)).prepare(x);
  std::vector<float> scores(9);
  const std::vector<float> pixels = x.to_vector<float>();
  ASSERT_EQ(prepared.run({pixels}, {scores}), gf::Status::Ok);
  EXPECT_TRUE(close(gf::reshape(gf::tensor(scores), {3, 3}), model(x), 1e-6));
}

TEST_F(Onnx, ItsWeightsTrainSaveAndChangeTheirDType) {
  const gf::onnx::Model model = loaded(onnx_writer::classifier());
  const Tensor x = sample({4, 2, 2}), before = model(x);
  const gf::onnx::Model copy = gf::clone(model);
  gf::optim::SGD sgd(model.parameters(), {.lr = 0.1});
  gf::GradientTape tape;
  const Tensor loss = gf::mean(gf::square(model(x)));
  sgd.step(tape.gradient(loss, model.parameters()));
  EXPECT_LT(gf::mean(gf::square(model(x))).item<double>(), loss.item<double>());
  EXPECT_TRUE(close(copy(x), before));
  gf::io::save(folder_.path() / "weights", model);
  gf::io::load_into(copy, folder_.path() / "weights");
  EXPECT_TRUE(close(copy(x), model(x)));
  const gf::onnx::Model doubles = gf::nn::cast(model, gf::float64);
  EXPECT_TRUE(close(doubles(x), classified(doubles, x.to(gf::float64)), 1e-12));
}

TEST_F(Onnx, ExportsWithItsFreeSizes) {
  const gf::onnx::Model model = loaded(onnx_writer::classifier());
  const gf::ExportedProgram program = model.to_program();
  for (const int64_t batch : {1, 7}) {
    const Tensor x = sample({batch, 2, 2});
    EXPECT_TRUE(close(program(x), model(x), 1e-6));
  }
  EXPECT_TRUE(program.weights().contains("out.weight"));
  EXPECT_RAISES(gf::ShapeError, model.to_program({{"batch", 3}})(sample({4, 2, 2})), "3");
  EXPECT_RAISES(gf::ShapeError, model.to_program({{"bach", 3}}), "the free sizes are [\"batch\"]");
}

TEST_F(Onnx, LoopsBranchesAndFunctionsStayInTheGraph) {
  const gf::onnx::Model model = loaded(onnx_writer::with_control_flow());
  const auto compiled = gf::compile(std::cref(model), {.fullgraph = true});
  for (const float x : {2.F, -2.F}) {
    const gf::onnx::Outputs outputs = compiled(gf::tensor(x));
    EXPECT_FALSE(outputs.defined());
    EXPECT_TRUE(has_values(outputs.at(0), {256}));
    EXPECT_TRUE(has_values(outputs.at("powers"), {x, 4, 16}));
    EXPECT_TRUE(has_values(outputs.at("size"), {2}));
  }
  EXPECT_EQ(compiled.stats().captures, 1);
  const auto slope = gf::grad([&](const Tensor& x) { return model(x).at(0); });
  EXPECT_TRUE(has_values(slope(gf::tensor(2.F)), {1024}));
  const auto outputs =
      gf::export_program(model, gf::tensor(1.F)).call<Tensors>("forward", gf::tensor(-3.F));
  EXPECT_TRUE(has_values(outputs.at(2), {3}));
}

TEST_F(Onnx, EveryCutOfAFileIsRefused) {
  const std::string whole = onnx_writer::classifier();
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_THROW(loaded(whole.substr(0, length)), gf::FormatError) << length;
  EXPECT_RAISES(gf::FormatError, loaded(whole.substr(0, 100)), "cut short");
}

}  // namespace
