#include <gradfuse/control_flow.h>

#include "onnx/operators/table.h"
#include "onnx/reading/source.h"

namespace gradfuse::detail::importer {
namespace {

using States = std::vector<Tensor>;

struct ActivationKind {
  std::string_view name;
  Tensor (*apply)(const Tensor& x, double alpha, double beta);
  /// The defaults of the parameters that it has.
  std::optional<double> alpha = {}, beta = {};
};

constexpr auto activation_kinds = std::to_array<ActivationKind>({
    {"sigmoid", [](const Tensor& x, double, double) { return sigmoid(x); }},
    {"tanh", [](const Tensor& x, double, double) { return tanh(x); }},
    {"relu", [](const Tensor& x, double, double) { return relu(x); }},
    {"softsign", [](const Tensor& x, double, double) { return softsign(x); }},
    {"softplus", [](const Tensor& x, double, double) { return softplus(x); }},
    {"affine", [](const Tensor& x, double a, double b) { return a * x + b; }, 1, 0},
    {"scaledtanh", [](const Tensor& x, double a, double b) { return a * tanh(b * x); }, 1, 1},
    {"hardsigmoid", [](const Tensor& x, double a, double b) { return clamp(a * x + b, 0, 1); }, 0.2,
     0.5},
    {"leakyrelu", [](const Tensor& x, double a, double) { return leaky_relu(x, {a}); }, 0.01},
    {"thresholdedrelu", [](const Tensor& x, double a, double) { return where(x > a, x, 0); }, 1},
    {"elu", [](const Tensor& x, double a, double) { return elu(x, {a}); }, 1},
});

using Activation = std::function<Tensor(const Tensor&)>;

/// Those of each direction in turn. Each takes the next of the parameters that it has.
std::vector<Activation> activations_of(const Call& call, const std::vector<std::string>& defaults,
                                       size_t directions) {
  const auto* listed = call.step().find<std::vector<std::string>>("activations");
  const auto* clip = call.step().find<double>("clip");
  std::array<size_t, 2> taken = {};
  const auto parameter = [&](size_t which, std::optional<double> otherwise) {
    const auto* all =
        call.step().find<std::vector<double>>(which == 0 ? "activation_alpha" : "activation_beta");
    return otherwise && all && taken[which] < all->size() ? (*all)[taken[which]++]
                                                          : otherwise.value_or(0);
  };
  std::vector<Activation> all;
  for (size_t i = 0; i < directions * defaults.size(); ++i) {
    std::string name = listed && i < listed->size() ? (*listed)[i] : defaults[i % defaults.size()];
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* kind = std::ranges::find(activation_kinds, name, &ActivationKind::name);
    if (kind == activation_kinds.end())
      fail<FormatError>("there is no activation {}", in_quotes(name));
    // The state of an LSTM, which its third activation gets, is not clipped.
    const double* limit = i % defaults.size() < 2 ? clip : nullptr;
    all.emplace_back(
        [=, alpha = parameter(0, kind->alpha), beta = parameter(1, kind->beta)](const Tensor& x) {
          return kind->apply(limit ? clamp(x, -*limit, *limit) : x, alpha, beta);
        });
  }
  return all;
}

/// What one direction's steps use. `from_input` is a step's input, times its weights.
struct RecurrentCell {
  const Call& call;
  Tensor weight, bias, peepholes;
  std::span<const Activation> f;

  States plain(const States& old, const Tensor& from_input) const {
    return {f[0](from_input + linear(old[0], weight, bias))};
  }

  States gated(const States& old, const Tensor& from_input) const {
    const Dim width = old[0].size(1);
    const Shape parts = {2 * width, width};
    const States x = split(from_input, parts, 1), w = split(weight, parts), b = split(bias, parts);
    const States gates = chunk(f[0](x[0] + linear(old[0], w[0], b[0])), 2, 1);
    const Tensor &update = gates.at(0), &reset = gates.at(1);
    const Tensor recalled = call.flag("linear_before_reset") ? reset * linear(old[0], w[1], b[1])
                                                             : linear(reset * old[0], w[1], b[1]);
    return {(1 - update) * f[1](x[1] + recalled) + update * old[0]};
  }

  States long_short(const States& old, const Tensor& from_input) const {
    const States sums = unbind(unflatten(from_input + linear(old[0], weight, bias), 1, {4, -1}), 1);
    const auto gate = [&](int64_t which, const Tensor& cell) {
      return f[0](peepholes.defined() ? sums[which] + peepholes[which] * cell : sums[which]);
    };
    const Tensor input = gate(0, old[1]);
    const Tensor forget = call.flag("input_forget") ? 1 - input : gate(2, old[1]);
    const Tensor cell = forget * old[1] + input * f[1](sums[3]);
    return {gate(1, cell) * f[2](cell), cell};
  }
};

struct Recurrence {
  States (RecurrentCell::*step)(const States&, const Tensor&) const;
  size_t states;
  std::vector<std::string> activations;
};

/// The outputs of all steps, and then the last states.
States run_direction(const Call& call, const Recurrence& kind, int64_t direction, bool is_reversed,
                     std::span<const Activation> activations) {
  const bool is_batch_first = call.flag("layout");
  const Tensor x = is_batch_first ? transpose(call[0], 0, 1) : call[0];
  const Tensor weight = of_rank(call[2], 3, 3)[direction];
  const Tensor biases =
      call.has(3) ? reshape(call[3][direction], {2, -1}) : zeros({2, weight.size(0)}, {x.dtype()});
  const RecurrentCell cell{call, weight, biases[1],
                           call.has(7) ? reshape(call[7][direction], {3, -1}) : Tensor(),
                           activations};
  States first;
  for (size_t input = 5; first.size() < kind.states; ++input) {
    first.push_back(call.has(input) ? select(call[input], is_batch_first ? 1 : 0, direction)
                                    : zeros({x.size(1), weight.size(1)}, {x.dtype()}));
  }
  const Tensor lengths = call.has(4) ? unsqueeze(call[4], 1) : Tensor();
  const auto step = [&](const States& old, const std::pair<Tensor, Tensor>& now) {
    States next = (cell.*kind.step)(old, now.first);
    if (!lengths.defined()) return std::pair(next, next[0]);
    const Tensor is_within = now.second < lengths, output = where(is_within, next[0], 0);
    for (size_t i = 0; i < next.size(); ++i) next[i] = where(is_within, next[i], old[i]);
    return std::pair(next, output);
  };
  const Tensor from_inputs = linear(of_rank(x, 3, 3), call[1][direction], biases[0]);
  auto [results, outputs] =
      scan(step, first, std::pair(from_inputs, arange(x.size(0))), {.reverse = is_reversed});
  results.insert(results.begin(), outputs);
  return results;
}

Results run_recurrence(const Call& call, const Recurrence& kind) {
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const size_t directions = way == "bidirectional" ? 2 : 1, each = kind.activations.size();
  const std::vector<Activation> activations = activations_of(call, kind.activations, directions);
  std::vector<States> parts(1 + kind.states);
  for (size_t i = 0; i < directions; ++i) {
    const States own =
        run_direction(call, kind, static_cast<int64_t>(i), i == 1 || way == "reverse",
                      std::span(activations).subspan(i * each, each));
    for (size_t part = 0; part < parts.size(); ++part) parts[part].push_back(own[part]);
  }
  Results results;
  for (const States& part : parts) {
    const Tensor whole = stack(part, -3);
    results.push_back(call.flag("layout") ? movedim(whole, -2, 0) : whole);
  }
  return results;
}

}  // namespace

Operators recurrent_operators() {
  using enum Operator::Kind;
  using C = const Call&;
  return {
      {"RNN",
       [](C c) { return run_recurrence(c, {&RecurrentCell::plain, 1, {"tanh"}}); },
       Other,
       {3}},
      {"GRU",
       [](C c) { return run_recurrence(c, {&RecurrentCell::gated, 1, {"sigmoid", "tanh"}}); },
       Other,
       {3}},
      {"LSTM",
       [](C c) {
         return run_recurrence(c, {&RecurrentCell::long_short, 2, {"sigmoid", "tanh", "tanh"}});
       },
       Other,
       {3}},
  };
}

}  // namespace gradfuse::detail::importer
