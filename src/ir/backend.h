#pragma once

#include <gradfuse/trace.h>

#include <algorithm>
#include <memory>
#include <optional>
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

/// The measurements of one kernel, over all its launches in a run.
struct KernelRecord {
  /// The nodes that the kernel computes, in whole or in part. In a loop or a branch, that is the
  /// call.
  std::vector<NodeId> nodes;
  /// The public operations that it fuses.
  std::vector<std::string> names;
  int64_t operations = 0;
  /// What it reads from memory, and writes.
  int64_t bytes = 0;
  double seconds = 0;
  int64_t launches = 0;
};

struct Profile {
  /// The graph after the backend's passes. The kernels' node ids refer to this one.
  Graph graph;
  std::vector<KernelRecord> kernels = {};
};

/// An input that nothing will read after the run, and an output of its type that may take its
/// memory.
struct Donation {
  size_t input, output;
};
using Donations = std::span<const Donation>;

/// A graph that is ready to run. Any number of threads may run it at once.
class Executable {
 public:
  virtual ~Executable() = default;

  /// Takes real tensors with any strides, and a value for each of the graph's symbols. Appends the
  /// outputs, which are contiguous and have new ids.
  virtual void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                   Tensors& outputs) const = 0;

  /// Whether `run_over` can save memory. Such an executable runs no code of the user's.
  virtual bool takes_donations() const { return false; }
  /// As `run`, but the outputs may take over the memory of the donated inputs. If it raises, no
  /// input has changed.
  virtual void run_over(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                        Tensors& outputs, Donations /*donations*/) const {
    run(inputs, sizes, outputs);
  }

  /// As `run`, and it appends the times of its kernels, if it has any.
  virtual void run_timed(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
                         Tensors& outputs, std::vector<KernelTime>& /*kernels*/) const {
    run(inputs, sizes, outputs);
  }

  virtual CodeStats stats() const = 0;

  /// Runs the graph to time its kernels. Returns nothing if the executable has no kernels.
  virtual std::optional<Profile> profile(std::span<const Tensor> /*inputs*/,
                                         std::span<const int64_t> /*sizes*/) const {
    return std::nullopt;
  }
};

class Backend;
using BackendPointer = std::shared_ptr<const Backend>;

/// Compiles graphs into executables.
class Backend {
 public:
  virtual std::shared_ptr<const Executable> compile(const Graph& graph) const = 0;

  /// The backend that compiles the derivatives of this one's graphs, or null if this one does.
  /// Raises if its graphs may not be differentiated.
  virtual BackendPointer for_derivatives() const { return nullptr; }
  /// The backend that takes this one's place for tensors on a GPU. If it is null, this one gets
  /// them, and its results are then copied there.
  virtual const Backend* for_gpus() const { return nullptr; }
  /// Whether its graphs stay calls inside those of other backends.
  virtual bool is_never_inlined() const { return false; }

 protected:
  ~Backend() = default;
};

/// A pointer that does not own its backend, for one that is never destroyed.
inline BackendPointer unowned(const Backend& backend) { return {BackendPointer(), &backend}; }

inline BackendPointer derivatives_backend(const BackendPointer& backend) {
  const BackendPointer other = backend->for_derivatives();
  return other ? other : backend;
}

}  // namespace gradfuse::detail
