#pragma once

#include <gradfuse/onnx.h>

#include "onnx/value.h"

namespace gradfuse::detail::importer {

struct Operator;
struct Block;

/// The number of a value in a network, which stands for its name.
using Slot = uint32_t;
/// That of an input or an output which is left out. It never has a value.
inline constexpr Slot no_slot = 0;

using Setting =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
                 std::vector<std::string>, Value, std::shared_ptr<Block>>;

/// A node of the file's graph.
struct Step {
  /// Null if it is not supported.
  const Operator* op = nullptr;
  /// The version of the operator set that it is written in.
  int64_t opset = 0;
  std::string name;
  std::vector<Slot> inputs, outputs;
  /// Its attributes.
  std::vector<std::pair<std::string, Setting>> settings;
  /// What the graphs among its settings use from outside themselves.
  std::vector<Slot> captures;
  /// The values that nothing needs after it.
  std::vector<Slot> last_uses;
  /// Whether a later step wants its results on the host, as `Reshape` wants a shape.
  bool is_host_work = false;
  /// Whether that step cannot do with a tensor. Only then is it worth fixing a symbolic size.
  bool may_fix_sizes = false;
  /// If it stands for several of the file's nodes: those. They run if it gives no results.
  std::shared_ptr<Block> parts;

  /// Null if it has none of this name and type.
  template <class T>
  const T* find(std::string_view key) const {
    const auto found = std::ranges::find(settings, key, &std::pair<std::string, Setting>::first);
    return found == settings.end() ? nullptr : std::get_if<T>(&found->second);
  }
  std::vector<Block*> blocks() const {
    std::vector<Block*> all;
    for (const auto& [key, setting] : settings) {
      if (const auto* block = std::get_if<std::shared_ptr<Block>>(&setting))
        all.push_back(block->get());
    }
    return all;
  }
};

/// The main graph, or the body of a loop or a branch. Each step comes after those that it needs.
struct Block {
  std::vector<Slot> inputs, outputs;
  std::vector<Step> steps;
  /// Whether a step wants an input on the host. A loop with such a body is unrolled.
  bool wants_inputs_on_host = false;
};

struct Initializer {
  std::string name;
  Slot slot = no_slot;
  /// Undefined once a variable has taken it over.
  Tensor tensor;
  DType dtype = float32;
  const ElementType* narrow = nullptr;
  bool trainable = false;
};

/// A model's graph, with its functions inlined and its names resolved.
struct Network {
  /// The program that wrote the file, and the version of the default operator set.
  std::string producer;
  int64_t opset = 0;
  std::vector<onnx::Port> inputs, outputs;
  /// For each input: its type if that is narrow, or null.
  std::vector<const ElementType*> narrow_inputs;
  Block main;
  /// What each slot holds before a call: a constant, or nothing.
  std::vector<Value> constants;
  std::vector<Initializer> initializers;
  /// The positions among those of the ones that are variables.
  std::vector<size_t> weights;
  /// The dtype that the first trainable weight has in the file.
  std::optional<DType> weight_dtype;
  /// How many nodes there are of each operator.
  std::map<std::string, int64_t> operators;
  /// Each thing that is not supported, with the names of the nodes or values that have it.
  std::map<std::string, std::vector<std::string>> refusals;
};

/// Reads a file. What is not supported goes into `refusals`, and does not raise.
Network read_network(const std::filesystem::path& path);

/// A line for each refusal.
std::string describe_refusals(const Network& network);

/// Finds the steps that are host work, and decides which initializers are constants, which are
/// weights, and which of those are trainable.
void assign_roles(Network& network);

/// Makes one step of each attention that is written out as products and a softmax.
void join_attention(Block& block);

/// A shape for one of the `inputs`. A free size that is not among `sizes` is `batch` if it is only
/// ever a first axis, and else 64.
Shape example_shape(const std::vector<onnx::Port::Size>& declared,
                    const std::vector<onnx::Port>& inputs, const onnx::Sizes& sizes, int64_t batch);

/// Such as `float32[batch, 3]`.
std::string type_of_port(const onnx::Port& port);
/// Their names in quotes, with commas between them.
std::string names_of(const std::vector<onnx::Port>& ports);

}  // namespace gradfuse::detail::importer
