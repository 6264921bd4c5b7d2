#pragma once

#include <gradfuse/ops/random.h>
#include <gradfuse/tree.h>

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/tensor_state.h"
#include "runtime/dispatch/region.h"
#include "runtime/opaque/use_scope.h"

namespace gradfuse::detail {

using Leaves = std::span<const tree::Leaf>;

/// Where each call of a captured graph gets its inputs, and which variables take its last outputs.
/// An `input` is a position among the graph's inputs, and a `leaf` one among the call's arguments.
struct Feeds {
  struct Argument {
    size_t input;
    size_t leaf;
  };
  /// A tensor that the function closed over.
  struct Outside {
    size_t input;
    Tensor value;
  };
  /// A variable that is an argument, that the function closed over, or both.
  struct VariableUse {
    std::optional<size_t> leaf;
    std::optional<Variable> closed_over;
    std::optional<size_t> input = {};
    bool assigned = false;
    /// Whether the graph holds a gradient with respect to it.
    bool differentiated = false;

    const Variable& in(Leaves arguments) const;
  };
  /// Two inputs: the seed, and the number of the first draw.
  struct Draws {
    size_t input;
    Generator generator;
    int64_t count;
  };

  size_t input_count = 0;
  std::vector<Argument> arguments;
  std::vector<Outside> outside;
  std::vector<VariableUse> variables;
  std::vector<Draws> draws;
  /// The tensors among the inputs for which the graph holds a gradient.
  std::vector<size_t> differentiated;
  /// The ids of the tensors and variables from which the function computed constants inside
  /// `disable_capture`. Each call tells the tapes, since no gradient can flow back to those.
  std::set<uint64_t> hidden;

  /// The inputs for `Graph::steady`.
  std::vector<size_t> steady_inputs() const;

  /// Gathers the inputs of one call and passes them to `run`. The last outputs of `run` are
  /// assigned to their variables, and the others are returned.
  Tensors feed(Leaves leaves, FunctionRef<Tensors(std::span<const Tensor>)> run) const;
  /// As `feed`, but it calls `region`. A large variable whose value nothing else holds is updated
  /// in place.
  Tensors call(Leaves leaves, const RegionPointer& region, const Shape& sizes) const;
  /// The inputs that a call would get at this moment, without advancing any generator.
  Tensors peek(Leaves leaves) const;

  /// Raises if the opaque function `by` uses `id` in a way that would behave differently without
  /// `compile`. For example, it would read a stale value from a variable that the graph assigns.
  void check_use(Leaves leaves, std::span<const Tensor> inputs, Use use, uint64_t id,
                 std::string_view by) const;
};

}  // namespace gradfuse::detail
