#pragma once

#include <gradfuse/tree.h>

#include <memory>

namespace gradfuse {

namespace detail {
class Tape;
}

struct TapeOptions {
  /// Whether trainable variables are watched when they are read.
  bool watch_variables = true;
};

struct GradientOptions {
  /// The weight of each element of the only target. Unset: ones, which gives the sum's gradient.
  Tensor seed = {};
  /// Whether this tape records the backward pass, so that it can differentiate the result.
  bool create_graph = false;
  /// Whether a source that the targets do not depend on gives zeros, instead of an error.
  bool allow_unused = false;
};

/// Records operations on watched values, from its construction until `stop()` or the end of its
/// scope. Tapes nest. A tape belongs to the thread and the capture that opened it.
class GRADFUSE_API GradientTape {
 public:
  explicit GradientTape(const TapeOptions& options = {});
  GradientTape(GradientTape&& other) noexcept = default;
  GradientTape& operator=(GradientTape&& other) noexcept;
  ~GradientTape();

  /// Follows later uses of every tensor and variable in a tree, or in a list in braces.
  template <class Tree = std::vector<tree::Leaf>>
  void watch(const Tree& values, detail::Location where = detail::Location::current()) {
    watch_leaves(tree::flatten(values).leaves, where);
  }

  /// Ends the recording. `gradient` still works.
  void stop();

  /// The gradient of the sum of `targets`, as a tree shaped like `sources`. It can be asked again.
  template <class Targets = std::vector<tree::Leaf>, class Sources = std::vector<tree::Leaf>>
  tree::Values<Sources> gradient(const Targets& targets, const Sources& sources,
                                 const GradientOptions& options = {},
                                 detail::Location where = detail::Location::current()) {
    const auto write = [&](detail::TreeWriter& writer) {
      detail::TreeNode<Sources>::write(writer, sources);
    };
    const tree::Flat flat = gradient_flat(tree::flatten(targets).leaves, write, options, where);
    return tree::unflatten<tree::Values<Sources>>(flat.structure, flat.leaves);
  }

 private:
  void watch_leaves(std::span<const tree::Leaf> leaves, detail::Location where);
  tree::Flat gradient_flat(std::span<const tree::Leaf> targets, detail::WriteTrees sources,
                           const GradientOptions& options, detail::Location where);

  std::shared_ptr<detail::Tape> state_;
};

}  // namespace gradfuse
