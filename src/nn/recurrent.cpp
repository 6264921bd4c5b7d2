#include <fmt/core.h>
#include <gradfuse/control_flow.h>
#include <gradfuse/ops/activations.h>
#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/factories.h>
#include <gradfuse/ops/linear.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/training/sequences.h>

#include "nn/common.h"

namespace gradfuse {

using namespace nn::common;
using detail::Recurrent;

namespace {

using Tensors = std::vector<Tensor>;
/// It takes the states, the hidden one first, and what the input and that state give the gates.
using Cell = Tensors (*)(const Tensors& states, const Tensor& from_input, const Tensor& from_state);

Tensors lstm_cell(const Tensors& states, const Tensor& from_input, const Tensor& from_state) {
  const Tensor gates = from_input + from_state;
  const Dim size = states[0].size(1);
  const auto gate = [&](int number) { return narrow(gates, 1, number * size, size); };
  const Tensor memory = sigmoid(gate(1)) * states[1] + sigmoid(gate(0)) * tanh(gate(2));
  return {sigmoid(gate(3)) * tanh(memory), memory};
}

Tensors gru_cell(const Tensors& states, const Tensor& from_input, const Tensor& from_state) {
  const Dim size = states[0].size(1);
  const auto input = [&](int number) { return narrow(from_input, 1, number * size, size); };
  const auto state = [&](int number) { return narrow(from_state, 1, number * size, size); };
  const Tensor candidate = tanh(input(2) + sigmoid(input(0) + state(0)) * state(2));
  return {candidate + sigmoid(input(1) + state(1)) * (states[0] - candidate)};
}

Recurrent make_layers(std::string_view name, int gates, Dim inputs, const Dim& size,
                      const nn::RecurrentOptions& options) {
  if (options.num_layers < 1 || size < 1) {
    throw ShapeError(
        fmt::format("{}: hidden_size and num_layers must be positive, but got {} and {}", name,
                    to_string(size), options.num_layers));
  }
  Recurrent made{
      {}, options.batch_first, checked_probability(name, options.dropout), options.bidirectional};
  const int directions = options.bidirectional ? 2 : 1;
  const auto initial = [&](const Shape& shape) {
    return scaled_uniform(name, shape, size, options.dtype);
  };
  const auto bias = [&] {
    return options.bias ? std::optional(initial(gates * size)) : std::nullopt;
  };
  for (int64_t layer = 0; layer < options.num_layers; ++layer, inputs = directions * size) {
    for (int direction = 0; direction < directions; ++direction)
      made.weights.push_back(
          {initial({gates * size, inputs}), initial({gates * size, size}), bias(), bias()});
  }
  return made;
}

/// `states` that are undefined start as zeros. It replaces them by the final ones.
Tensor run_layers(std::string_view name, const Recurrent& layers, Cell cell, const Tensor& input,
                  Tensors& states) {
  Tensor x = steps_first(name, input, layers.batch_first);
  const Shape shape = {std::ssize(layers.weights), x.size(1),
                       layers.weights.at(0).weight_hh.size(1)};
  const Shape given = input.dim() == 2 ? Shape{shape[0], shape[2]} : shape;
  for (Tensor& state : states) {
    if (state.defined() && state.shape() != given)
      throw ShapeError(fmt::format("{}: a state must have the shape {}, but got {}", name,
                                   to_string(given), to_string(state.shape())));
    state = state.defined() ? reshape(state, shape) : zeros(shape, {x.dtype(), x.device()});
  }

  std::vector<Tensors> finals(states.size());
  Tensors outputs;
  for (size_t number = 0; number < layers.weights.size(); ++number) {
    const nn::RecurrentWeights& own = layers.weights[number];
    const bool reverse = layers.bidirectional && number % 2 == 1;
    if (number > 0 && !reverse && layers.dropout > 0) x = dropout(x, layers.dropout);
    Tensors first;
    for (const Tensor& state : states) first.push_back(state[number]);
    const auto step = [&](const Tensors& now, const Tensor& from_input) {
      const Tensors next = cell(now, from_input, affine(now[0], own.weight_hh, own.bias_hh));
      return std::pair(next, next[0]);
    };
    // What the input gives the gates is one product for all steps.
    const auto [last, all] =
        scan(step, first, affine(x, own.weight_ih, own.bias_ih), {.reverse = reverse});
    for (size_t i = 0; i < last.size(); ++i) finals[i].push_back(last[i]);
    outputs.push_back(all);
    if (reverse || !layers.bidirectional) x = concat(std::exchange(outputs, {}), 2);
  }
  for (size_t i = 0; i < states.size(); ++i) states[i] = reshape(stack(finals[i]), given);
  return arranged_like(input, x, layers.batch_first);
}

}  // namespace

void Recurrent::write(TreeWriter& writer) const {
  write_child(writer, std::string("batch_first"), batch_first);
  write_child(writer, std::string("dropout"), dropout);
  write_child(writer, std::string("bidirectional"), bidirectional);
  writer.length(weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const std::string suffix = fmt::format("_l{}{}", bidirectional ? i / 2 : i,
                                           bidirectional && i % 2 == 1 ? "_reverse" : "");
    write_child(writer, "weight_ih" + suffix, weights[i].weight_ih);
    write_child(writer, "weight_hh" + suffix, weights[i].weight_hh);
    write_child(writer, "bias_ih" + suffix, weights[i].bias_ih);
    write_child(writer, "bias_hh" + suffix, weights[i].bias_hh);
  }
}

Recurrent Recurrent::read(TreeReader& reader) {
  using Bias = std::optional<Variable>;
  Recurrent found{
      {}, read_child<bool>(reader), read_child<double>(reader), read_child<bool>(reader)};
  for (size_t left = reader.length(); left > 0; --left)
    found.weights.push_back(
        {reader.variable(), reader.variable(), read_child<Bias>(reader), read_child<Bias>(reader)});
  return found;
}

namespace nn {

LSTM::LSTM(const Dim& input_size, const Dim& hidden_size, const RecurrentOptions& options)
    : Recurrent(make_layers("LSTM", 4, input_size, hidden_size, options)) {}

std::pair<Tensor, LSTM::State> LSTM::forward(const Tensor& x,
                                             const std::optional<State>& state) const {
  const detail::ModeScope mode(*this);
  Tensors states = state ? Tensors{state->first, state->second} : Tensors(2);
  const Tensor output = run_layers("LSTM", *this, lstm_cell, x, states);
  return {output, {states[0], states[1]}};
}

GRU::GRU(const Dim& input_size, const Dim& hidden_size, const RecurrentOptions& options)
    : Recurrent(make_layers("GRU", 3, input_size, hidden_size, options)) {}

std::pair<Tensor, Tensor> GRU::forward(const Tensor& x, const std::optional<Tensor>& state) const {
  const detail::ModeScope mode(*this);
  Tensors states = {state.value_or(Tensor())};
  const Tensor output = run_layers("GRU", *this, gru_cell, x, states);
  return {output, states[0]};
}

}  // namespace nn
}  // namespace gradfuse
