#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "core/tensor_state.h"
#include "ir/graph.h"

namespace gradfuse::detail {

struct CodeStats {
  int64_t kernels = 0;
  int64_t kernels_compiled = 0;
  int64_t arena_bytes = 0;

  void include(const CodeStats& other) {
    kernels += other.kernels;
    kernels_compiled += other.kernels_compiled;
    arena_bytes = std::max(arena_bytes, other.arena_bytes);
  }
};

/// A graph that is ready to run. Any number of threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Takes real tensors with any strides, and a value for each of the graph's symbols. Appends the
  /// outputs, which are contiguous and have new ids.
  virtual void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                   Tensors& outputs) const = 0;

  virtual CodeStats stats() const = 0;
};

/// Something that makes graphs run.
class Backend {
 public:
  virtual std::shared_ptr<const Executable> compile(const Graph& graph) const = 0;

 protected:
  ~Backend() = default;
};

}  // namespace gradfuse::detail
