// How the time to capture and compile grows with the number of nodes.

#include <limits>
#include <map>
#include <stdexcept>

#include "bench.h"

namespace {

using gf::Tensor;
using Program = std::function<Tensor(Tensor, int64_t)>;

Tensor chain(Tensor x, int64_t steps) {
  for (int64_t i = 0; i < steps; ++i) x = gf::tanh(x) * (1 + 1e-4 * static_cast<double>(i)) + x;
  return x;
}

Tensor layers(Tensor x, int64_t count) {
  const Tensor weight = x;
  for (int64_t i = 0; i < count; ++i) x = gf::softmax(gf::matmul(x, weight), 1) + x;
  return x;
}

Tensor wide(const Tensor& x, int64_t count) {
  std::vector<Tensor> parts(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) parts[static_cast<size_t>(i)] = x[i % 32] * (2 + i);
  return gf::sin(gf::concat(parts));
}

auto compiled_gradient(const std::string& kind, int64_t size) {
  const std::map<std::string, Program> programs = {
      {"chain", chain}, {"layers", layers}, {"wide", wide}};
  return gf::compile(gf::value_and_grad(
      [program = programs.at(kind), size](const Tensor& x) { return gf::sum(program(x, size)); }));
}

}  // namespace

double time_graph_compilation(const std::string& kind, int64_t size) {
  const auto f = compiled_gradient(kind, size);
  const Tensor x = normal({32, 32}, 0.1);
  gf::exp(x);  // It starts LLVM, which would hide the growth.
  const double first = seconds_of([&] { f(x); });
  return first - seconds_of([&] { f(x); });
}

double time_refusal(const std::string& kind) {
  const auto f = compiled_gradient(kind, std::numeric_limits<int64_t>::max());
  const Tensor x = normal({32, 32}, 0.1);
  return seconds_of([&] {
    try {
      f(x);
    } catch (const gf::compiler::GraphCaptureError&) {
      return;
    }
    throw std::logic_error("an endless capture was not refused");
  });
}
