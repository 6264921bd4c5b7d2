// Trains a small network to tell ten kinds of clothing apart, with one compiled training step.

#include <CLI/CLI.hpp>
#include <gradfuse/gradfuse.h>

#include <chrono>
#include <cstdio>
#include <filesystem>

#include "counting_backend.h"
#include "progress_bar.h"

namespace gf = gradfuse;

namespace {

struct Settings {
  std::filesystem::path data = "/usr/share/datasets/fashion-mnist";
  int epochs = 10;
  int64_t batch_size = 128;
  double lr = 1e-3;
  uint64_t seed = 0;
  std::string backend = "native";
};

// A model is a struct. Its fields tell `parameters` where the variables are.
struct Mlp final : gf::nn::Module<Mlp> {
  gf::nn::Linear hidden{784, 256}, out{256, 10};
  GRADFUSE_FIELDS(hidden, out)
  gf::Tensor forward(const gf::Tensor& x) const { return out(gf::relu(hidden(x))); }
};

// Any struct with fields is a tree, so it can be batched and passed to a compiled function.
struct Examples {
  gf::Tensor images, labels;
  GRADFUSE_FIELDS(images, labels)
  gf::Tensor pixels() const { return gf::flatten(images, 1) / 255; }
};

Examples load(const std::filesystem::path& folder, const std::string& part) {
  const auto file = [&](const std::string& name) {
    const bool plain = std::filesystem::exists(folder / name);
    return gf::io::load_idx(folder / (plain ? name : name + ".gz"));
  };
  return {file(part + "-images-idx3-ubyte"), file(part + "-labels-idx1-ubyte")};
}

void train(const Settings& settings) {
  const Examples training = load(settings.data, "train");
  const Examples test = load(settings.data, "t10k");

  gf::manual_seed(settings.seed);
  const Mlp model;
  const gf::optim::Adam adam(gf::parameters(model), {.lr = settings.lr});

  // The body runs once. The forward pass, the backward pass and Adam become a few fused kernels.
  const auto step = gf::compile([&](const Examples& batch) {
    gf::GradientTape tape;
    gf::Tensor loss = gf::cross_entropy(model(batch.pixels()), batch.labels);
    adam.step(tape.gradient(loss, adam.parameters()));
    return loss;
  });
  const auto accuracy = gf::compile([&](const Examples& all) {
    return gf::mean(gf::argmax(model(all.pixels()), 1) == all.labels, {}, {.dtype = gf::float32});
  });

  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    // A smaller last batch would be a second signature, and so a second capture.
    const gf::io::Batches batches(training, settings.batch_size, {.drop_last = true});
    if (batches.size() == 0) throw gf::Error("the batch size is larger than the training set");
    double loss = 0;
    for (ProgressBar bar("epoch " + std::to_string(epoch), batches.size());
         const Examples& batch : batches) {
      loss += step(batch).item<double>() / static_cast<double>(batches.size());
      bar.advance();
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    std::printf("epoch %2d   loss %.4f   test accuracy %.2f%%   %.2f s\n", epoch, loss,
                100 * accuracy(test).item<double>(), seconds.count());
    // The learning rate is a variable, so the compiled step sees each new value.
    adam.lr() *= 0.85;
  }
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
  CLI11_PARSE(app, argc, argv);
  gf::compiler::register_backend(counting_backend, "counting");
  gf::compiler::set_default_backend(settings.backend);
  train(settings);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
