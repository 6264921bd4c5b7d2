#pragma once

#include <memory>
#include <vector>

#include "core/support/hash.h"
#include "core/support/lru_cache.h"
#include "core/support/published.h"
#include "core/support/stopwatch.h"
#include "ir/backend.h"

namespace gradfuse::detail {

class Region;
using RegionPointer = std::shared_ptr<const Region>;

/// Which transform a region is derived by. It is the first word of the key for `Region::derive`.
enum class Derivation : uint8_t { Forward, Backward, Tangent, Batched };

/// A region that a transform has derived from another. The meaning of `mask` depends on the
/// transform.
struct Derived {
  RegionPointer region;
  std::vector<bool> mask;
};

/// A graph that can be called: a compiled function, a composite operation, or a part of either's
/// derivative. It is compiled when it first runs, and keeps what transforms derive from it.
class Region final : public Subgraph {
 public:
  Region(std::string name, Graph graph, BackendPointer backend,
         std::optional<NamedComposite> composite = {})
      : Subgraph(std::move(name), std::move(graph)),
        backend_(std::move(backend)),
        composite_(std::move(composite)) {}

  /// The region of a control. It cannot be run directly, only by a call node in a graph.
  Region(Control control, BackendPointer backend)
      : Subgraph(std::move(control)), backend_(std::move(backend)) {}

  const BackendPointer& backend() const { return backend_; }
  /// A region with effects is always inlined, so that a backward pass can see the effects and leave
  /// them out.
  bool is_never_inlined() const override {
    return backend_->is_never_inlined() && host_calls() != HostCalls::WithEffects;
  }
  const NamedComposite* composite() const override { return composite_ ? &*composite_ : nullptr; }
  const Executable& executable(Device device = {}) const override;
  Stopwatch& stopwatch() const { return stopwatch_; }

  template <class Make>
  std::shared_ptr<const Derived> derive(const Key& key, const Make& make) const {
    return derived_.find_or_make(key, [&] { return std::make_shared<const Derived>(make()); });
  }

  /// The statistics of this region's code, and of all the regions that are derived from it.
  CodeStats stats() const;

 private:
  /// Each choice of active or mapped inputs derives another region, so their number needs a bound.
  static constexpr size_t most_derived = 64;

  BackendPointer backend_;
  std::optional<NamedComposite> composite_;
  mutable Published<Executable> executable_, on_gpus_;
  mutable Stopwatch stopwatch_;
  mutable LruCache<Key, const Derived, KeyHash> derived_{most_derived};
};

/// Every callee that the runtime puts in a graph is a region.
inline RegionPointer region_of(const attr::Call& call) {
  return std::static_pointer_cast<const Region>(call.callee);
}

/// The attributes of a node that calls `control`, whose sizes must be in the symbols of the node's
/// own graph.
attr::Call call_of(Control control);

/// What runs eager operations in this thread's context.
BackendPointer eager_backend();

}  // namespace gradfuse::detail
