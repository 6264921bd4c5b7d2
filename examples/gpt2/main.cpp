// Continues a prompt with a published GPT-2, or fine-tunes that on a text file.

#include <CLI/CLI.hpp>
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <ranges>

#include "common/progress_bar.h"
#include "files.h"
#include "model.h"
#include "tokenizer.h"

namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

struct Settings {
  fs::path model, checkpoint, text, output;
  std::string prompt;
  int64_t tokens = 40, steps = 100, batch_size = 4, length = 128, save_every = 50;
  double temperature = 0, lr = 5e-5;
  uint64_t seed = 0;
};

/// All that a run needs to go on as if it had never stopped.
struct Training {
  Gpt2 model;
  gf::optim::AdamW optimizer;
  gf::optim::Schedule schedule;
  gf::Generator dropout;
  gf::Variable steps_done;
  GRADFUSE_FIELDS(model, optimizer, schedule, dropout, steps_done)
};

/// The first calls compile, so it is the median that tells the speed.
void report_speed(const char* what, std::vector<double> seconds) {
  if (seconds.empty()) return;
  std::ranges::sort(seconds);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::fprintf(stderr, "%.1f ms a %s, in at most %ld MiB\n", 1e3 * seconds[seconds.size() / 2],
               what, usage.ru_maxrss / 1024);
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

Gpt2 load_model(const Settings& settings) {
  Gpt2 model = Gpt2::load(settings.model);
  if (settings.checkpoint.empty()) return model;
  gf::io::NamedTensors weights;
  for (const auto& [name, value] :
       gf::io::load_safetensors(settings.checkpoint, {.mapped = true})) {
    if (name.starts_with("model.")) weights[name.substr(name.find('.') + 1)] = value;
  }
  gf::io::load_into(model, weights);
  return model;
}

/// Of shape (1, steps).
gf::Tensor read_prompt(const Settings& settings, const Tokenizer& tokenizer, int64_t room) {
  std::vector<int64_t> tokens = tokenizer.encode(settings.prompt);
  if (tokens.empty()) tokens.push_back(tokenizer.end_of_text());
  if (std::ssize(tokens) > room) {
    throw gf::Error("the prompt has " + std::to_string(tokens.size()) +
                    " tokens, but the model has room for " +
                    std::to_string(std::max<int64_t>(room, 0)));
  }
  return gf::unsqueeze(gf::tensor(tokens), 0);
}

void generate(const Settings& settings) {
  const Tokenizer tokenizer(settings.model);
  const Gpt2 model = load_model(settings);
  gf::Tensor tokens = read_prompt(settings, tokenizer, model.config.positions - settings.tokens);
  const gf::PhaseScope evaluating(gf::Phase::Eval);
  // The length of the past becomes a symbol once it has changed, so one capture serves the rest.
  const auto advance = gf::compile(
      [&](const gf::Tensor& latest, std::vector<Past> past) {
        const gf::Tensor logits = model.logits(gf::select(model(latest, past), 1, -1));
        const gf::Tensor next =
            settings.temperature == 0
                ? gf::argmax(logits, 1)
                : gf::multinomial(gf::softmax(logits / settings.temperature, 1), 1);
        return std::pair(gf::reshape(next, {1, 1}), past);
      },
      {.fullgraph = true});

  std::cout << settings.prompt;
  std::vector<Past> past;
  std::vector<double> seconds;
  for (int64_t count = 0; count < settings.tokens; ++count) {
    const auto start = Clock::now();
    std::tie(tokens, past) = advance(tokens, past);
    seconds.push_back(seconds_since(start));
    if (tokens.item<int64_t>() == tokenizer.end_of_text()) break;
    std::cout << tokenizer.bytes_of(tokens.item<int64_t>()) << std::flush;
  }
  std::cout << "\n";
  report_speed("token", seconds);
}

/// Writes the prompt's tokens, their logits and the gradients of their loss.
void inspect(const Settings& settings) {
  const Gpt2 model = load_model(settings);
  const gf::Tensor tokens =
      read_prompt(settings, Tokenizer(settings.model), model.config.positions);
  const gf::PhaseScope evaluating(gf::Phase::Eval);
  std::vector<Past> past;
  const gf::io::NamedTensors results = {{"tokens", tokens},
                                        {"logits", model.logits(model(tokens, past))}};
  const auto gradient = gf::compile(gf::grad([&](const Gpt2& own) { return own.loss(tokens); }));
  gf::io::save(settings.output, std::pair(results, gradient(model)));
}

/// Each row has one token more than the model sees.
gf::Tensor read_rows(const Settings& settings) {
  std::vector<int64_t> tokens = Tokenizer(settings.model).encode(read_text(settings.text));
  const int64_t rows = std::ssize(tokens) / (settings.length + 1);
  if (rows < settings.batch_size) {
    throw gf::Error("the text has " + std::to_string(tokens.size()) +
                    " tokens, but one batch takes " +
                    std::to_string(settings.batch_size * (settings.length + 1)));
  }
  tokens.resize(static_cast<size_t>(rows * (settings.length + 1)));
  return gf::reshape(gf::tensor(tokens), {rows, -1});
}

Training start_training(const Settings& settings) {
  Gpt2 model = Gpt2::load(settings.model);
  if (settings.length > model.config.positions)
    throw gf::Error("the model takes at most " + std::to_string(model.config.positions) +
                    " tokens");
  // Biases and gains do not decay.
  std::vector<gf::optim::ParameterGroup<gf::optim::AdamWOptions>> groups = {
      {{}, {.lr = settings.lr}}, {{}, {.lr = settings.lr, .weight_decay = 0}}};
  for (const gf::Variable& parameter : gf::parameters(model))
    groups[parameter.dim() > 1 ? 0 : 1].parameters.push_back(parameter);
  const gf::optim::AdamW optimizer(groups);
  const int64_t warmup = settings.steps / 10;
  return {std::move(model),
          optimizer,
          {optimizer, {.warmup_steps = warmup, .cosine_steps = settings.steps - warmup}},
          gf::default_generator(),
          gf::Variable(gf::zeros({}, {gf::int64}), {.trainable = false})};
}

void train(const Settings& settings) {
  const gf::Tensor rows = read_rows(settings);
  const Training run = start_training(settings);
  if (fs::exists(settings.checkpoint)) gf::io::load_into(run, settings.checkpoint);
  const auto step = gf::compile(
      [&](const gf::Tensor& batch) {
        gf::GradientTape tape;
        gf::Tensor loss = run.model.loss(batch);
        run.optimizer.step(
            gf::optim::clip_grad_norm(tape.gradient(loss, run.optimizer.parameters()), 1));
        run.schedule.step();
        run.steps_done += 1;
        return loss;
      },
      {.fullgraph = true});

  const int64_t per_epoch = rows.size(0).specialize() / settings.batch_size;
  std::vector<double> seconds;
  for (auto done = run.steps_done.item<int64_t>(); done < settings.steps;) {
    const int64_t count =
        std::min(settings.save_every - done % settings.save_every, settings.steps - done);
    double loss = 0;
    for (ProgressBar bar("training", count);
         const int64_t number : std::views::iota(done, done + count)) {
      // An epoch's order follows from its number, so a run that resumes finds it again.
      const gf::Generator order(settings.seed + 1 + static_cast<uint64_t>(number / per_epoch));
      const gf::io::Batches batches(rows, settings.batch_size,
                                    {.drop_last = true, .generator = order});
      const auto start = Clock::now();
      loss += step(batches[number % per_epoch]).item<double>() / static_cast<double>(count);
      seconds.push_back(seconds_since(start));
      bar.advance();
    }
    done += count;
    if (!settings.checkpoint.empty()) gf::io::save(settings.checkpoint, run);
    std::cout << "step " << done << "   loss " << loss << "\n" << std::flush;
  }
  report_speed("step", seconds);
}

}  // namespace

int main(int argc, char** argv) try {
  Settings settings;
  CLI::App app("Runs and fine-tunes GPT-2.");
  app.option_defaults()->always_capture_default();
  app.require_subcommand(1)->fallthrough();
  app.add_option(
         "--model", settings.model,
         "A folder with a config.json, safetensors and a tokenizer, as transformers saves it")
      ->required()
      ->type_name("DIR");
  app.add_option("--checkpoint", settings.checkpoint,
                 "What train writes and resumes from, and the others read")
      ->type_name("FILE");
  app.add_option("--seed", settings.seed, "Fixes sampling, dropout and the order of the data");

  CLI::App* generating = app.add_subcommand("generate", "Continues a prompt");
  generating->add_option("prompt", settings.prompt, "The start of the text");
  generating->add_option("--tokens", settings.tokens, "The most tokens to add")
      ->check(CLI::PositiveNumber);
  generating->add_option("--temperature", settings.temperature, "0 takes the likeliest token")
      ->check(CLI::NonNegativeNumber);
  CLI::App* training = app.add_subcommand("train", "Fine-tunes on a text file");
  training->add_option("text", settings.text, "UTF-8 text")->required();
  training->add_option("--steps", settings.steps, "In all, with those before a resume")
      ->check(CLI::PositiveNumber);
  training->add_option("--batch-size", settings.batch_size, "Sequences in each step")
      ->check(CLI::PositiveNumber);
  training->add_option("--length", settings.length, "Tokens in each sequence")
      ->check(CLI::PositiveNumber);
  training->add_option("--lr", settings.lr, "The highest learning rate");
  training->add_option("--save-every", settings.save_every, "Steps between reports and checkpoints")
      ->check(CLI::PositiveNumber);
  CLI::App* inspecting =
      app.add_subcommand("inspect", "Writes a prompt's logits and gradients as safetensors");
  inspecting->add_option("prompt", settings.prompt, "Two tokens or more")->required();
  inspecting->add_option("output", settings.output, "The file to write")->required();
  CLI11_PARSE(app, argc, argv);

  gf::manual_seed(settings.seed);
  (*generating ? generate : *training ? train : inspect)(settings);
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << "\n";
  return 1;
}
