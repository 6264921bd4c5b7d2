// Trains a small network to tell ten kinds of clothing apart, with one compiled training step.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <chrono>
#include <cstdio>
#include <filesystem>

#include "common/progress_bar.h"
#include "counting_backend.h"
#include "ranks.h"

namespace gf = gradfuse;

namespace {

struct Settings {
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  int epochs = 10;
  int64_t batch_size = 128;
  double lr = 1e-3;
  uint64_t seed = 0;
  std::string backend = "native";
  std::string model = "mlp";
  std::string device = "cpu";
  int64_t steps = 0;
  std::filesystem::path checkpoint, object;
};

// A model is a struct. Its fields tell `parameters` where the variables are.
struct Mlp final : gf::nn::Module<Mlp> {
  gf::nn::Linear hidden{784, 256}, out{256, 10};
  GRADFUSE_FIELDS(hidden, out)
  gf::Tensor forward(const gf::Tensor& x) const { return out(gf::relu(hidden(gf::flatten(x, 1)))); }
};

struct Cnn final : gf::nn::Module<Cnn> {
  gf::nn::Conv2d first{1, 32, 3, {.padding = 1}}, second{32, 64, 3, {.padding = 1}};
  gf::nn::Dropout dropout{0.25};
  gf::nn::Linear hidden{64 * 7 * 7, 128}, out{128, 10};
  GRADFUSE_FIELDS(first, second, dropout, hidden, out)
  gf::Tensor forward(const gf::Tensor& images) const {
    gf::Tensor x = gf::max_pool2d(gf::relu(first(gf::unsqueeze(images, 1))), 2);
    x = gf::max_pool2d(gf::relu(second(x)), 2);
    return out(gf::relu(hidden(dropout(gf::flatten(x, 1)))));
  }
};

// Any struct with fields is a tree, so it can be batched and passed to a compiled function.
struct Examples {
  gf::Tensor images, labels;
  GRADFUSE_FIELDS(images, labels)
  gf::Tensor pixels() const { return images / 255; }
};

Examples load(const Settings& settings, const std::string& part) {
  const std::filesystem::path& folder = settings.data;
  const auto file = [&](const std::string& name) {
    const bool plain = std::filesystem::exists(folder / name);
    return gf::io::load_idx(folder / (plain ? name : name + ".gz"), {gf::Device(settings.device)});
  };
  return {file(part + "-images-idx3-ubyte"), file(part + "-labels-idx1-ubyte")};
}

/// All that a run needs to go on as if it had never stopped.
template <class Model>
struct Training {
  Model model;
  gf::optim::Adam adam;
  gf::Generator shuffling;
  gf::Variable epochs_done;
  GRADFUSE_FIELDS(model, adam, shuffling, epochs_done)
};

template <class Model>
Training<Model> start_or_resume(const Settings& settings) {
  // With one seed, all ranks start from the same weights and see the same order.
  gf::manual_seed(settings.seed);
  Model model = gf::nn::to(Model(), gf::Device(settings.device));
  const gf::optim::Adam adam(gf::parameters(model), {.lr = settings.lr});
  Training<Model> run{std::move(model), adam, gf::Generator(),
                      gf::Variable(gf::zeros({}, {gf::int64}), {.trainable = false})};
  run.shuffling.set_state(gf::default_generator().get_state());
  if (std::filesystem::exists(settings.checkpoint)) gf::io::load_into(run, settings.checkpoint);
  return run;
}

/// The object takes any number of images, as bytes, and gives a score for each class.
void emit(const auto& model, const gf::Tensor& images, const std::filesystem::path& path) {
  const auto scores = [&](const gf::Tensor& bytes) { return model(Examples{bytes, {}}.pixels()); };
  gf::export_program(scores, gf::compiler::mark_dynamic(gf::narrow(images, 0, 0, 64), 0))
      .emit_object(path, {.name = "model"});
}

template <class Model>
void train(const Settings& settings) {
  const Examples training = load(settings, "train");
  const Examples test = load(settings, "t10k");
  const Training<Model> run = start_or_resume<Model>(settings);
  const Ranks ranks;

  // The body runs once. The forward pass, the backward pass and Adam become a few fused kernels.
  const auto step = gf::compile([&](const Examples& whole) {
    const Examples batch = ranks.own_part(whole);
    gf::GradientTape tape;
    const gf::Tensor own = gf::cross_entropy(run.model(batch.pixels()), batch.labels);
    const auto [loss, gradients] =
        ranks.mean(std::pair(own, tape.gradient(own, run.adam.parameters())));
    run.adam.step(gradients);
    return loss;
  });
  const auto accuracy = gf::compile([&](const Examples& all) {
    const gf::PhaseScope evaluating(gf::Phase::Eval);
    return gf::mean(gf::argmax(run.model(all.pixels()), 1) == all.labels, {},
                    {.dtype = gf::float32});
  });

  int64_t steps_left = settings.steps;
  for (int epoch = run.epochs_done.template item<int>() + 1; epoch <= settings.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    // Dropout differs between ranks and between epochs.
    gf::manual_seed(settings.seed + static_cast<uint64_t>(epoch * ranks.count + ranks.own));
    // A smaller last batch would be a second signature, and so a second capture.
    const gf::io::Batches batches(training, settings.batch_size,
                                  {.drop_last = true, .generator = run.shuffling});
    if (batches.size() == 0) throw gf::Error("the batch size is larger than the training set");
    double loss = 0;
    for (ProgressBar bar("epoch " + std::to_string(epoch), batches.size());
         const Examples& batch : batches) {
      const auto own = gf::Tensor(step(batch)).item<double>();
      loss += own / static_cast<double>(batches.size());
      if (steps_left > 0) std::printf("loss %.6f\n", own);
      if (--steps_left == 0) return;
      bar.advance();
    }
    // The learning rate is a variable, so the compiled step sees each new value.
    run.adam.lr() *= 0.85;
    run.epochs_done.assign(epoch);
    if (ranks.own > 0) continue;
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    if (!settings.checkpoint.empty()) gf::io::save(settings.checkpoint, run);
    std::printf("epoch %2d   loss %.4f   test accuracy %.2f%%   %.2f s\n", epoch, loss,
                100 * gf::Tensor(accuracy(test)).item<double>(), seconds.count());
    std::fflush(stdout);
  }
  if (ranks.own > 0) return;
  if (!settings.object.empty()) emit(run.model, test.images, settings.object);
  const gf::CompileStats stats = step.stats();
  std::cout << "steps " << stats.calls << "   captures " << stats.captures << "   kernels "
            << stats.kernels << "\n";
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Trains a small network on Fashion-MNIST.");
  app.option_defaults()->always_capture_default();
  app.add_option("--data", settings.data, "The folder with the four IDX files")->type_name("DIR");
  app.add_option("--epochs", settings.epochs, "Passes over the data")->check(CLI::Range(1, 10'000));
  app.add_option("--batch-size", settings.batch_size, "Images in each step");
  app.add_option("--lr", settings.lr, "The learning rate of the first epoch");
  app.add_option("--seed", settings.seed, "Fixes the first weights and the order of the data");
  app.add_option("--backend", settings.backend, "What runs the graphs, such as counting");
  app.add_option("--model", settings.model, "A perceptron, or a convolutional network")
      ->check(CLI::IsMember({"mlp", "cnn"}));
  app.add_option("--device", settings.device, "Where it trains: cpu, or a GPU such as cuda");
  app.add_option("--steps", settings.steps, "Prints the loss of this many steps, and then ends");
  app.add_option("--checkpoint", settings.checkpoint, "Written after each epoch, and resumed from")
      ->type_name("FILE");
  app.add_option("--emit", settings.object,
                 "Writes the trained model as an object file, with a C header")
      ->type_name("FILE");
  CLI11_PARSE(app, argc, argv);
  gf::compiler::register_backend(counting_backend, "counting");
  gf::compiler::set_default_backend(settings.backend);
  (settings.model == "cnn" ? train<Cnn> : train<Mlp>)(settings);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
