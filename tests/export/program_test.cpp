#include "support/c_program.h"

namespace {

using gf::ExportedProgram;
using gf::compiler::GraphCaptureError;
using gf::compiler::mark_dynamic;

ExportedProgram through_a_file(const ExportedProgram& program) {
  const TemporaryFolder folder;
  program.save(folder.path() / "program.gfp");
  return gf::load_program(folder.path() / "program.gfp");
}

struct Mlp final : gf::nn::Module<Mlp> {
  gf::nn::Linear hidden{3, 8}, out{8, 2};
  GRADFUSE_FIELDS(hidden, out)
  Tensor encode(const Tensor& x) const { return gf::tanh(hidden(x)); }
  Tensor forward(const Tensor& x) const { return out(gf::dropout(encode(x), 0.5)); }
};

struct Moments {
  Tensor mean;
  std::optional<Tensor> spread;
  std::string unit;
  GRADFUSE_FIELDS(mean, spread, unit)
};

TEST(Export, ALoadedProgramIsDifferentiatedMappedAndCompiled) {
  const Mlp model;
  const ExportedProgram program =
      through_a_file(gf::export_program(model, mark_dynamic(sample({4, 3}), 0)));
  const gf::PhaseScope evaluating(gf::Phase::Eval);
  const auto energy = [](const auto& f) {
    return [&f](const Tensor& x) { return gf::sum(gf::square(f(x))); };
  };
  const auto compiled = gf::compile(gf::grad(energy(program)));
  for (const int64_t rows : {1, 2, 5, 9}) {
    const Tensor x = sample({rows, 3});
    EXPECT_TRUE(close(program(x), model(x), 1e-6));
    EXPECT_TRUE(close(gf::hessian(energy(program))(x), gf::hessian(energy(model))(x), 1e-5));
    EXPECT_TRUE(close(compiled(x), gf::grad(energy(model))(x), 1e-5));
  }
  const Tensor batch = sample({2, 5, 3});
  EXPECT_TRUE(close(gf::vmap(program)(batch), model(batch), 1e-6));
  EXPECT_TRUE(close(through_a_file(gf::export_program(program, batch[0]))(batch[1]),
                    model(batch[1]), 1e-6));
}

TEST(Export, WeightsAreNamedCopiesThatCanBeTrained) {
  const Mlp model;
  const Tensor x = sample({4, 3});
  const ExportedProgram program = through_a_file(gf::export_program(model, x));
  EXPECT_THAT(program.weights(),
              testing::ElementsAre(testing::Key("hidden.bias"), testing::Key("hidden.weight"),
                                   testing::Key("out.bias"), testing::Key("out.weight")));
  const gf::PhaseScope evaluating(gf::Phase::Eval);
  gf::GradientTape tape;
  EXPECT_TRUE(close(tape.gradient(program(x), program.weights().at("hidden.weight")),
                    tape.gradient(model(x), model.hidden.weight), 1e-6));
  tape.stop();

  const ExportedProgram fresh = gf::export_program(model, x);
  const Tensor before = model(x);
  model.out.weight.assign(gf::zeros({2, 8}));
  EXPECT_TRUE(close(fresh(x), before, 1e-6));
  program.weights().at("out.weight").assign(model.out.weight);
  EXPECT_TRUE(close(through_a_file(program)(x), model(x), 1e-6));
}

TEST(Export, KeepsTreesAndStaticValues) {
  using Named = std::map<std::string, Tensor>;
  const auto summarize = [](const Named& in, double scale, const std::optional<Tensor>& absent) {
    return std::tuple(Moments{gf::mean(in.at("a")) * scale, absent, "m"},
                      std::map<int, Tensors>{{7, {in.at("b"), in.at("b")}}}, 3);
  };
  const Named in = {{"a", floats({1, 3})}, {"b", floats({5})}};
  const ExportedProgram program =
      through_a_file(gf::export_program(summarize, std::tuple(in, 0.5, std::optional<Tensor>())));
  const std::optional<Tensor> none;
  const auto [moments, lists, number] =
      program.call<std::tuple<Moments, std::map<int, Tensors>, int>>("forward", in, 0.5, none);
  EXPECT_TRUE(has_values(moments.mean, {1}));
  EXPECT_FALSE(moments.spread);
  EXPECT_EQ(moments.unit, "m");
  EXPECT_TRUE(has_values(lists.at(7).at(1), {5}));
  EXPECT_EQ(number, 3);

  EXPECT_RAISES(gf::ShapeError, program(in, 0.5, none),
                "needs a tensor, but the program's result has a sequence of 3");
  EXPECT_RAISES(gf::ShapeError, program(in, 0.25, none), "argument 1 must be 0.5, but got 0.25");
  EXPECT_RAISES(gf::ShapeError, program(in, "0.5", none),
                "argument 1 must be 0.5, but got \"0.5\"");
  EXPECT_RAISES(gf::ShapeError, program(in, 0.5, floats({1})),
                "argument 2 must be none, but got a tensor");
  EXPECT_RAISES(gf::ShapeError, program(Named{{"a", floats({1, 3})}}, 0.5, none),
                "argument 0.b must be a tensor, but got nothing");
  EXPECT_RAISES(gf::DTypeError, program(Named{{"a", gf::arange(2)}, {"b", floats({5})}}, 0.5, none),
                "argument 0.a must be float32[2], but got int64[2]");
  EXPECT_RAISES(gf::Error, program.call("backward", in),
                "the entry points are forward, but got \"backward\"");
}

TEST(Export, ChecksSizesOnEveryCall) {
  const auto f = [](const Tensor& x, const Tensor& y, const Tensor& z) {
    return gf::reshape(x + y, {-1, 2}) * gf::sum(z);
  };
  const Tensor four = sample({4});
  const ExportedProgram program =
      through_a_file(gf::export_program(f, std::tuple(four, four, four), {.dynamic = true}));
  for (const int64_t size : {1, 3}) {
    const Tensor x = sample({6}), y = sample({6}), z = sample({size});
    EXPECT_TRUE(close(program(x, y, z), f(x, y, z), 1e-6));
  }
  EXPECT_RAISES(gf::ShapeError, program(sample({6}), four, four), "must be float32[");
  EXPECT_RAISES(gf::ShapeError, program(sample({5}), sample({5}), four), "but got [");
  EXPECT_RAISES(gf::ShapeError, program(four, four, sample({0})), ">= 2");
  EXPECT_RAISES(gf::ShapeError,
                gf::export_program(f, std::tuple(mark_dynamic(four, 0), four, four)),
                "axis 0 of argument 0 is marked dynamic, but");
}

TEST(Export, ASizeOfOneActsAsInThePlainProgram) {
  const auto f = [](const Tensor& x) {
    return x.size(0) == 1 ? gf::squeeze(x) * 2 : gf::squeeze(x);
  };
  const ExportedProgram program =
      through_a_file(gf::export_program(f, mark_dynamic(sample({1, 3}), 0)));
  for (const int64_t rows : {1, 2, 3}) {
    const Tensor x = sample({rows, 3});
    EXPECT_TRUE(close(program(x), f(x)));
  }
}

TEST(Export, HasEntryPointsAndOverloadsThatShareWeights) {
  const Mlp model;
  const Tensor x = sample({4, 3});
  const auto encode =
      gf::compiler::export_method([&](const Tensor& in) { return model.encode(in); }, "encode", x);
  const auto both = gf::compiler::overload_method(
      [&](const Tensor& a, const Tensor& b) { return model.encode(a - b); }, "encode",
      std::tuple(x, x));
  EXPECT_TRUE(close(encode(x), model.encode(x)));
  const ExportedProgram program =
      through_a_file(gf::export_program(model, x, {.methods = {both, encode}}));
  EXPECT_THAT(program.entry_points(), testing::ElementsAre("encode", "forward"));
  EXPECT_EQ(program.weights().size(), 4);
  EXPECT_TRUE(close(program.call("encode", x), encode(x), 1e-6));
  EXPECT_TRUE(close(program.call("encode", x, 3 * x), both(x, 3 * x), 1e-6));
  EXPECT_RAISES(gf::ShapeError, program.call("encode", x, x, x),
                "; or else argument 2 must be absent");
  EXPECT_RAISES(gf::Error, gf::export_program(model, x, {.methods = {both}}),
                "needs the name of an entry point, but got \"encode\"");
  EXPECT_RAISES(gf::Error, gf::export_program(model, x, {.methods = {encode, encode}}),
                "two entry points \"encode\"");
}

TEST(Export, KeepsStateAndDrawsInThePhaseThatWasAskedFor) {
  const Variable total(gf::zeros(64), {.trainable = false});
  const auto step = [&](const Tensor& x) {
    total += gf::dropout(x, 0.5);
    return total.value();
  };
  const Tensor x = gf::ones(64);
  EXPECT_TRUE(close(gf::export_program(step, x)(x), x));
  const ExportedProgram program =
      through_a_file(gf::export_program(step, x, {.phase = gf::Phase::Train}));
  EXPECT_TRUE(close(total.value(), 0 * x));
  gf::manual_seed(3);
  const Tensors wanted = {step(x), step(x)};
  gf::manual_seed(3);
  for (const Tensor& each : wanted) EXPECT_TRUE(close(program(x), each));
}

TEST(Export, InnerCompiledFunctionsKnowThatTheyAreExported) {
  const auto inner =
      gf::compile([](const Tensor& x) { return x * (gf::compiler::is_exporting() ? 2 : 3); });
  const auto region = gf::compiler::nested_compile_region(inner);
  const Tensor x = floats({1});
  EXPECT_TRUE(has_values(gf::compile(region)(x), {3}));
  EXPECT_TRUE(has_values(through_a_file(gf::export_program(region, x))(x), {2}));
  EXPECT_TRUE(has_values(inner(x), {3}));
  EXPECT_FALSE(gf::compiler::is_exporting());
}

TEST(Export, NamesWhatItCannotHold) {
  const Tensor x = sample({2});
  const auto same = [](const Tensor& in) { return in; };
  EXPECT_RAISES(GraphCaptureError, gf::export_program(gf::compiler::allow_in_graph(same), x),
                "marked with allow_in_graph at program_test.cpp");
  EXPECT_RAISES(GraphCaptureError, gf::export_program(gf::vmap(gf::compiler::disable(same)), x),
                "cannot be exported");
  EXPECT_RAISES(
      GraphCaptureError,
      gf::export_program(gf::compile([](const Tensor& in) { return in * in[0].item<float>(); }), x),
      "item: the entry point \"forward\" runs once, on tracers, so it cannot read");
  const gf::Generator own(1);
  EXPECT_RAISES(
      GraphCaptureError,
      gf::export_program([&](const Tensor& in) { return in + gf::rand(2, {.generator = own}); }, x),
      "a generator of its own");
  EXPECT_RAISES(gf::Error,
                gf::export_program([](const Variable& in) { in.assign(0); }, Variable(x)),
                "an assignment would be lost");
  EXPECT_RAISES(GraphCaptureError,
                gf::compile([&](const Tensor& in) { return gf::export_program(same, in)(in); })(x),
                "under capture");
}

class ProgramFile : public testing::Test {
 protected:
  ProgramFile() {
    gf::export_program(gf::nn::Linear(2, 2), mark_dynamic(sample({3, 2}), 0, {.min = 2}))
        .save(path_);
    bytes_ = read_file(path_);
  }

  ExportedProgram load(std::string_view bytes) const {
    write_file(path_, bytes);
    return gf::load_program(path_);
  }

  TemporaryFolder folder_;
  std::filesystem::path path_ = folder_.path() / "program.gfp";
  std::string bytes_;
};

TEST_F(ProgramFile, AnyChangedOrMissingByteIsRefused) {
  EXPECT_EQ(load(bytes_).weights().size(), 2);
  for (size_t i = 0; i < bytes_.size(); ++i) {
    std::string changed = bytes_;
    changed[i] = static_cast<char>(changed[i] ^ (1 << i % 8));
    EXPECT_RAISES(gf::FormatError, load(changed), i < 8 ? "is not a program file" : "damaged") << i;
    EXPECT_RAISES(gf::FormatError, load(bytes_.substr(0, i)), i == 0 ? "is empty" : "is truncated")
        << i;
  }
  EXPECT_RAISES(gf::FormatError, load(bytes_ + "x"), "1 bytes too many");
}

TEST_F(ProgramFile, OtherFilesAreNamed) {
  EXPECT_RAISES(gf::FormatError, gf::io::load_safetensors(path_), "but a program file");
  EXPECT_RAISES(gf::FormatError, load("version https://git-lfs.github.com/spec/v1\n"),
                "a Git LFS pointer");
  gf::io::save(path_, std::tuple(sample({2})));
  EXPECT_RAISES(gf::FormatError, gf::load_program(path_), "but a safetensors file");
}

}  // namespace
