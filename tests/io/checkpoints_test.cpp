#include <fstream>

#include "support/support.h"

namespace {

struct Training {
  gf::nn::Linear model{3, 2};
  gf::optim::AdamW adam{gf::parameters(model), {.lr = 0.1}};
  gf::optim::Schedule schedule{adam, {.warmup_steps = 2, .cosine_steps = 6}};
  gf::Generator generator{7};
  GRADFUSE_FIELDS(model, adam, schedule, generator)

  void take_steps(int count) const {
    const auto step = gf::compile(
        [](const Training& run) {
          gf::GradientTape tape;
          const Tensor y = gf::dropout(run.model(gf::randn({4, 3}, {.generator = run.generator})),
                                       0.5, {.generator = run.generator});
          run.adam.step(
              gf::optim::clip_grad_norm(tape.gradient(gf::square(y), run.adam.parameters()), 1));
          run.schedule.step();
        },
        {.fullgraph = true});
    while (count-- > 0) step(*this);
  }
};

TEST(Checkpoints, ARunThatResumesEndsWithTheSameBits) {
  const TemporaryFolder folder;
  const Training whole, resumed;
  whole.take_steps(3);
  gf::io::save(folder.path() / "run", whole);
  whole.take_steps(4);
  gf::io::load_into(resumed, folder.path() / "run");
  resumed.take_steps(4);
  EXPECT_TRUE(close(resumed.model.weight, whole.model.weight));
  EXPECT_TRUE(close(resumed.adam.lr(), whole.adam.lr()));
  EXPECT_TRUE(close(resumed.generator.get_state(), whole.generator.get_state()));
}

TEST(Checkpoints, AnArchiveOfArraysLoadsIntoAModule) {
  const TemporaryFolder folder;
  const gf::nn::Linear saved(3, 2), loaded(3, 2);
  gf::io::save_npz(folder.path() / "x.npz", {{"weight", saved.weight}, {"bias", gf::ones(2)}},
                   {.compressed = true});
  gf::io::load_into(loaded, gf::io::load_npz(folder.path() / "x.npz"));
  EXPECT_TRUE(close(loaded(gf::eye(3)), gf::transpose(saved.weight, 0, 1) + 1));
  EXPECT_RAISES(gf::FormatError, gf::io::save_npz(folder.path() / "y", {{"\xff", gf::ones(1)}}),
                "UTF-8");
}

// Users' checkpoints have these names, so they must never change.
TEST(Checkpoints, OptimisersKeepTheirNames) {
  const TemporaryFolder folder;
  const Training run;
  const gf::optim::SGD sgd({run.model.weight}, {.momentum = 0.9});
  const gf::optim::LBFGS lbfgs({run.model.weight}, {.history_size = 1});
  gf::io::save(folder.path() / "run",
               std::tuple(gf::tree::flatten(run.model).leaves, run.adam, run.schedule, sgd, lbfgs));
  std::vector<std::string> names;
  for (const auto& [name, value] : gf::io::load_safetensors(folder.path() / "run"))
    names.push_back(name);
  EXPECT_THAT(names, testing::ElementsAreArray({"0.0",
                                                "0.1",
                                                "1.groups.0.lr",
                                                "1.groups.0.state.exp_avg.0",
                                                "1.groups.0.state.exp_avg.1",
                                                "1.groups.0.state.exp_avg_sq.0",
                                                "1.groups.0.state.exp_avg_sq.1",
                                                "1.groups.0.step",
                                                "2.first_rates.0",
                                                "2.step",
                                                "3.groups.0.lr",
                                                "3.groups.0.state.momentum_buffer.0",
                                                "3.groups.0.step",
                                                "4.history.0.0",
                                                "4.history.0.1",
                                                "4.lr",
                                                "4.state.gradient",
                                                "4.state.iterations",
                                                "4.state.move",
                                                "4.state.pairs"}));
}

TEST(Files, EveryDtypeAndLayoutComesBackAndNoDamageCrashes) {
  const TemporaryFolder folder;
  const auto path = folder.path() / "x";
  for (const gf::DType dtype : all_dtypes) {
    const Tensor x = other_layouts(sample({3, 5}, dtype))[2];
    gf::io::save(path, std::pair(gf::ones(1, {gf::uint8}), x));
    EXPECT_TRUE(close(gf::io::load_safetensors(path).at("1"), x));
    if (dtype == gf::bfloat16) continue;
    gf::io::save_npy(path, x);
    EXPECT_TRUE(close(gf::io::load_npy(path), x));
  }
  gf::io::save(folder.path() / "y", std::tuple(gf::ones(3)));
  for (const auto& damaged : {path, folder.path() / "y"}) {
    int refused = 0;
    for (auto at = static_cast<int>(std::filesystem::file_size(damaged)); at-- > 0;) {
      std::fstream(damaged, std::ios::in | std::ios::out).seekp(at).put("9(\"\xff"[at % 4]);
      try {
        damaged == path ? static_cast<void>(gf::io::load_npy(damaged))
                        : static_cast<void>(gf::io::load_safetensors(damaged));
      } catch (const gf::FormatError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 60);
  }
}

}  // namespace
