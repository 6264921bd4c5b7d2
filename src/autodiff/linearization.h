#pragma once

#include "autodiff/named_trees.h"
#include "autodiff/tape/recording_key.h"
#include "autodiff/tape/tape.h"
#include "runtime/capture/memo.h"

namespace gradfuse::detail {

/// One run of a function on a tape of its own, whose derivative can then be applied in either mode.
class Linearization {
 public:
  /// Runs `function` once. `name` is the transform's name in error messages.
  Linearization(const char* name, const NamedTree& inputs, TreeFunction function, Location where);

  const NamedTree& inputs() const { return inputs_; }
  /// Its leaves are tensors.
  const NamedTree& outputs() const { return outputs_; }

  /// An undefined seed or tangent is zero.
  Tensors pull_back(std::span<const Tensor> seeds) const {
    return tape_->pull_back(targets_, inputs_.flat.leaves, seeds);
  }
  Tensors push_forward(std::span<const Tensor> tangents) const {
    const auto write_key = [&](MemoKey& key) {
      key.add_name("forward");
      add_to_key(key);
      for (const Tensor& tangent : tangents) add_tensor(key, tangent);
    };
    return memoized(write_key,
                    [&] { return tape_->push_forward(targets_, inputs_.flat.leaves, tangents); });
  }
  void add_to_key(MemoKey& key) const {
    add_recording(key, tape_->recording(), targets_, inputs_.flat.leaves);
  }

 private:
  std::shared_ptr<Tape> tape_;
  NamedTree inputs_, outputs_;
  Tensors targets_;
};

}  // namespace gradfuse::detail
