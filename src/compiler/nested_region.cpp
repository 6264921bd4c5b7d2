#include <gradfuse/nested.h>

#include "compiler/capture_cache.h"

namespace gradfuse::detail {
namespace {

BackendPointer never_inlined(const BackendPointer& forward, const BackendPointer& backward);

/// Wraps a backend so that its regions are never inlined, and all their calls share one copy of the
/// code.
class NeverInlinedBackend final : public Backend {
 public:
  /// `backward` compiles the derivatives. If it is null, `forward` chooses their backend.
  NeverInlinedBackend(BackendPointer forward, BackendPointer backward)
      : forward_(std::move(forward)), backward_(std::move(backward)) {}

  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return forward_->compile(graph);
  }
  BackendPointer for_derivatives() const override {
    return never_inlined(backward_ ? backward_ : derivatives_backend(forward_), nullptr);
  }
  const Backend* for_gpus() const override { return forward_->for_gpus(); }
  bool is_never_inlined() const override { return true; }

 private:
  BackendPointer forward_, backward_;
};

/// Returns the same wrapper for the same pair of backends. Scripts compare backends by address, so
/// a body that makes its region anew in each call would otherwise never match its script.
BackendPointer never_inlined(const BackendPointer& forward, const BackendPointer& backward) {
  static constinit std::mutex mutex;
  static constinit Lazy<std::map<std::pair<const void*, const void*>, std::weak_ptr<const Backend>>>
      made;
  const Lock lock(mutex);
  std::erase_if(made.get(), [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<const Backend>& known = made.get()[{forward.get(), backward.get()}];
  BackendPointer backend = known.lock();
  if (!backend) known = backend = std::make_shared<const NeverInlinedBackend>(forward, backward);
  return backend;
}

ChosenBackend choose_if_given(const compiler::Backend& backend) {
  const bool given = !backend.name().empty() || Access::state(backend).entry;
  return given ? choose_backend(backend, {}, {}) : ChosenBackend();
}

}  // namespace

class RegionCaches {
 public:
  RegionCaches(const compiler::RegionSettings& settings, Location where)
      : name_(settings.name.empty() ? "the region at " + spell_location(where) : settings.name),
        limit_(settings.max_reuse_entries),
        forward_(choose_if_given(settings.options.fw_compiler)),
        backward_(choose_if_given(settings.options.bw_compiler).backend) {}

  /// The cache for calls from a function whose backend is `outer`. That is null in a transform
  /// outside `compile`, and the region's body then simply runs.
  std::shared_ptr<CaptureCache> for_backend(const BackendPointer& outer) {
    if (!outer) return uncompiled_;
    const BackendPointer& forward = forward_.backend ? forward_.backend : outer;
    return caches_.find_or_make(forward.get(), [&] {
      const ChosenBackend backend{never_inlined(forward, backward_), forward_.entry};
      // A region's sizes are symbolic only where its caller's are, and it is one graph if its
      // caller is.
      return CaptureCache::make({.name = name_,
                                 .backend = backend,
                                 .dynamic = false,
                                 .limit = limit_,
                                 .is_region = true});
    });
  }

 private:
  static constexpr size_t most_backends = 8;

  std::string name_;
  int limit_;
  ChosenBackend forward_;
  BackendPointer backward_;
  LruCache<const Backend*, CaptureCache> caches_{most_backends};
  std::shared_ptr<CaptureCache> uncompiled_ =
      CaptureCache::make({.name = name_, .disable = true, .limit = limit_, .is_region = true});
};

NestedRegion::NestedRegion(const compiler::RegionSettings& settings, Location where) {
  const OpScope op("nested_compile_region", where);
  caches_ = std::make_shared<RegionCaches>(settings, where);
}

CompiledCore NestedRegion::core() const {
  return CompiledCore(caches_->for_backend(current_capture()->backend()));
}

}  // namespace gradfuse::detail
