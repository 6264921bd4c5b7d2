#pragma once

#include <gradfuse/tape.h>

#include "ir/graph.h"

namespace gradfuse::detail {

/// The callee of an operation that a tape did not see computed. Its graph only declares its types.
class ForeignOperation final : public Subgraph {
 public:
  using Forward = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

  /// What a recorder takes, for a call of one. `forward` is empty if it cannot be computed again.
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
  /// A call of a region that computes the same, or else it raises.
  Attributes as_plain_call() const;

 private:
  BackwardFunction backward_;
  Forward forward_;
};

/// Those of a trace's inputs that are neither absent nor plain numbers.
Tensors tensors_among(std::span<const Tensor> inputs);

}  // namespace gradfuse::detail
