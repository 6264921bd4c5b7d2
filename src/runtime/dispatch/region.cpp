#include "runtime/dispatch/region.h"

#include "backends/cpu/backend.h"
#include "backends/reference/reference.h"
#include "core/context.h"
#include "ir/real_graphs.h"

namespace gradfuse::detail {

const Executable& Region::executable(Device device) const {
  if (const Backend* other = device.is_cuda() ? backend_->for_gpus() : nullptr)
    return on_gpus_.get([&] { return compile_with(*other, graph()); });
  return executable_.get([&] { return compile_with(*backend_, graph()); });
}

CodeStats Region::stats() const {
  CodeStats total;
  if (const Executable* executable = executable_.peek()) total = executable->stats();
  if (const Executable* executable = on_gpus_.peek()) total.include(executable->stats());
  derived_.for_each([&](const Derived& derived) {
    if (derived.region) total.include(derived.region->stats());
  });
  return total;
}

attr::Call call_of(Control control) {
  const auto callee = std::make_shared<const Region>(std::move(control), eager_backend());
  return attr::Call{callee, callee->graph().symbols};
}

BackendPointer eager_backend() {
  return unowned(runs_on_reference() ? reference_backend() : native_backend());
}

}  // namespace gradfuse::detail
