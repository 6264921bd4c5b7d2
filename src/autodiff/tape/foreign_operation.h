#pragma once

#include <gradfuse/tape.h>

#include "ir/graph.h"

namespace gradfuse::detail {

/// Stands on a tape for an operation whose primitives the tape never saw, such as one given to
/// `record_operation`. It has a backward function, and its graph only declares its types.
class ForeignOperation final : public Subgraph {
 public:
  using Forward = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  /// The attributes of a `Call` node for such an operation. `forward` is empty if the operation
  /// cannot be computed again.
  static Attributes call(std::string name, std::span<const Tensor> inputs,
                         std::span<const Tensor> outputs, BackwardFunction backward,
                         Forward forward = {});
  /// The same for the operation that a trace names. Its operands are the `tensors_among` its
  /// inputs.
  static Attributes call(const OpTrace& trace);

  ForeignOperation(std::string name, Graph declaration, BackwardFunction backward, Forward forward)
      : Subgraph(std::move(name), std::move(declaration)),
        backward_(std::move(backward)),
        forward_(std::move(forward)) {}

  /// Runs the rule, and checks its results. An undefined seed is a zero.
  Tensors pull_back(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                    std::span<const Tensor> seeds) const;
  /// The attributes of an ordinary call that computes the same, so that it can be replayed. Raises
  /// if there is no `forward` function.
  Attributes as_plain_call() const;

 private:
  BackwardFunction backward_;
  Forward forward_;
};

/// Those of a trace's inputs that are neither absent nor plain numbers.
Tensors tensors_among(std::span<const Tensor> inputs);

}  // namespace gradfuse::detail
