#include "backends/cpu/backend.h"

#include "backends/cpu/executable.h"
#include "backends/gpu/executable.h"

namespace gradfuse::detail {
namespace {

struct NativeBackend final : Backend {
  constexpr explicit NativeBackend(const NativeOptions& options) : options(options) {}

  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<cpu::NativeExecutable>(graph, options);
  }
  const Backend* for_gpus() const override {
    static constexpr gpu::GpuBackend backend(native_backend);
    return &backend;
  }

  NativeOptions options;
};

}  // namespace

const Backend& native_backend() {
  static constexpr NativeBackend backend({.follows_sizes = false, .is_eager = true});
  return backend;
}

BackendPointer native_backend(const NativeOptions& options) {
  return std::make_shared<const NativeBackend>(options);
}

}  // namespace gradfuse::detail
