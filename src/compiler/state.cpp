#include "compiler/state.h"

#include <gradfuse/marks.h>

#include "runtime/isolation.h"

namespace gradfuse {
namespace detail {
namespace {

constinit std::mutex caches_mutex;
constinit Lazy<std::vector<std::weak_ptr<ResettableCache>>> caches;

}  // namespace

struct CaptureSuspension {
  ScopedState<&ThreadState::runs_uncompiled> uncompiled{true};
  /// Set only under capture. Otherwise tapes go on recording as usual.
  std::optional<Isolation> isolation = {};
};

void forget_on_reset(const std::shared_ptr<ResettableCache>& cache) {
  const Lock lock(caches_mutex);
  auto& all = caches.get();
  if (all.size() == all.capacity()) {
    std::erase_if(all, [](const auto& each) { return each.expired(); });
    all.reserve(2 * all.size() + 16);
  }
  all.push_back(cache);
}

}  // namespace detail

using namespace detail;

compiler::CaptureDisabled::CaptureDisabled() : state_(std::make_unique<CaptureSuspension>()) {
  Capture* capture = current_capture();
  if (!capture) return;
  state_->isolation.emplace();
  const auto tracker = std::make_shared<DependencyTracker>();
  attach(tracker);
  capture->add_tracker(tracker);
}

compiler::CaptureDisabled::~CaptureDisabled() = default;

bool compiler::is_compiling() { return current_capture() != nullptr; }

bool compiler::is_exporting() {
  return current_capture() && current_capture()->purpose() == Purpose::Export;
}

void compiler::reset() {
  std::vector<std::weak_ptr<ResettableCache>> all;
  {
    const Lock lock(caches_mutex);
    all = caches.get();
  }
  for (const auto& each : all) {
    if (const auto cache = each.lock()) cache->forget();
  }
}

}  // namespace gradfuse
