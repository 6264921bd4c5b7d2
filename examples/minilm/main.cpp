// Fine-tunes MiniLM, straight from its ONNX file, to understand commands for a robot.
//
// A command means the action whose name has the nearest embedding. The published model often takes
// an action for its opposite, since the two are about the same thing.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <cstdio>
#include <iostream>

#include "minilm/tokens.h"

namespace {

namespace gf = gradfuse;
using gf::Tensor;

struct Action {
  std::string name;
  /// The first six are for training, and the others for the test.
  std::vector<std::string> commands;
};

constexpr size_t trained_commands = 6;

std::vector<Action> actions() {
  return {
      {"open the gripper",
       {"let go of the part", "release the box", "drop what you are holding", "loosen your grip",
        "stop holding the cup", "unclamp the tool", "let the bottle go", "release your hold on it",
        "stop gripping the bolt", "drop the wrench"}},
      {"close the gripper",
       {"grab the part", "hold on to the box", "do not drop it", "tighten your grip",
        "pick up the cup", "clamp the tool", "take hold of the bottle", "grasp it firmly",
        "do not let go of the bolt", "seize the wrench"}},
      {"speed up",
       {"you are too slow", "hurry", "this is taking too long", "go faster", "stop crawling along",
        "we are running late", "that is far too sluggish", "get a move on", "do not be so slow",
        "work more quickly"}},
      {"slow down",
       {"you are too fast", "take your time", "there is no hurry", "go more gently", "stop rushing",
        "ease off a little", "that is far too quick", "not so fast", "do not hurry so much",
        "reduce your speed"}},
      {"raise the arm",
       {"you are too low", "lift it higher", "go up a bit", "get away from the floor",
        "reach for the top shelf", "that is not high enough", "the arm hangs too low",
        "move toward the ceiling", "hoist it", "a little further up"}},
      {"lower the arm",
       {"you are too high", "bring it down", "go down a bit", "get away from the ceiling",
        "reach for the bottom shelf", "that is not low enough", "the arm is raised too far",
        "move toward the floor", "descend", "a little further down"}},
  };
}

struct Examples {
  Tensor tokens, labels;
};

Examples examples_of(const Vocabulary& vocabulary, bool for_training) {
  std::vector<std::string> sentences;
  std::vector<int64_t> labels;
  for (int64_t label = 0; const Action& action : actions()) {
    for (size_t i = 0; i < action.commands.size(); ++i) {
      if ((i < trained_commands) != for_training) continue;
      sentences.push_back(action.commands[i]);
      labels.push_back(label);
    }
    ++label;
  }
  return {vocabulary.encode(sentences), gf::tensor(labels)};
}

/// The mean of the tokens' vectors, at a length of 1.
Tensor embed(const gf::onnx::Model& model, const Tensor& tokens) {
  const Tensor mask = (tokens != 0).to(gf::int64);
  const Tensor vectors = model({{"input_ids", tokens},
                                {"attention_mask", mask},
                                {"token_type_ids", gf::zeros_like(tokens)}});
  return gf::normalize(gf::sum(vectors * gf::unsqueeze(mask, 2), 1));
}

void fine_tune(const gf::onnx::Model& model, const Vocabulary& vocabulary, int steps) {
  std::vector<std::string> names;
  for (const Action& action : actions()) names.push_back(action.name);
  const Tensor name_tokens = vocabulary.encode(names);
  const auto scores = [&](const Tensor& tokens) {
    return 20 * gf::linear(embed(model, tokens), embed(model, name_tokens));
  };
  const Examples training = examples_of(vocabulary, true), test = examples_of(vocabulary, false);
  const auto count_right =
      gf::compile([&] { return gf::sum(gf::argmax(scores(test.tokens), 1) == test.labels); });
  const auto report = [&](const char* when) {
    std::cout << when << ": " << count_right() << " of " << test.labels.numel()
              << " new commands are understood\n";
  };

  gf::optim::AdamW optimizer(model.parameters(), {.lr = 5e-5});
  const auto step = gf::compile(
      [&] {
        gf::GradientTape tape;
        const Tensor loss = gf::cross_entropy(scores(training.tokens), training.labels);
        optimizer.step(tape.gradient(loss, optimizer.parameters()));
        return loss;
      },
      {.fullgraph = true});
  report("before");
  for (int i = 1; i <= steps; ++i) std::printf("step %2d   loss %.4f\n", i, step().item<double>());
  report("after");
}

}  // namespace

int main(int argc, char** argv) try {
  std::filesystem::path folder, output = "minilm.gfp";
  int steps = 15;
  CLI::App app("Fine-tunes MiniLM from its ONNX file, and saves it as a program.");
  app.option_defaults()->always_capture_default();
  app.add_option("--model", folder, "A folder with onnx/model.onnx and vocab.txt")
      ->required()
      ->type_name("DIR");
  app.add_option("--steps", steps, "Steps of training")->check(CLI::Range(0, 10'000));
  app.add_option("--output", output, "Where the tuned model goes")->type_name("FILE");
  CLI11_PARSE(app, argc, argv);
  const gf::onnx::Model model = gf::onnx::load(folder / "onnx" / "model.onnx");
  fine_tune(model, Vocabulary(folder / "vocab.txt"), steps);
  model.to_program().save(output);
  std::cout << "wrote " << output.string() << "\n";
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
