#include "backends/gpu/modules.h"

#include <array>

#include "backends/gpu/ptx/ptx.h"
#include "core/diagnostics.h"
#include "core/support/lru_cache.h"

namespace gradfuse::detail::gpu {

class Modules::Loaded {
 public:
  Loaded(Device device, const std::string& ptx) : device_(device) {
    constexpr int error_log = 5, error_log_bytes = 6;
    const OnGpu gpu(device);
    std::array<char, 2048> log{};
    std::array options = {error_log, error_log_bytes};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes the size in place of a pointer.
    std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
    const Outcome outcome =
        gpu->load_module(&module_, ptx.c_str(), 2, options.data(), values.data());
    if (outcome != succeeded && log[0] != 0)
      fail("internal error: the driver refuses a kernel: {}", static_cast<const char*>(log.data()));
    gpu.check(outcome);
    gpu.check(gpu->get_kernel(&kernel_, module_, kernel_name));
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() {
    after_all_work(
        device_, [](const Driver& driver, void* own) { return driver.unload_module(own); },
        module_);
  }

  Handle kernel() const { return kernel_; }

 private:
  Device device_;
  Handle module_ = nullptr, kernel_ = nullptr;
};

namespace {

struct ModuleCache {
  /// By the GPU's number and the PTX, whose bytes are the weight.
  LruCache<std::string, const Modules::Loaded> entries{size_t{64} << 20};
};

}  // namespace

Handle Modules::kernel_on(Device device) const {
  static constinit Lazy<ModuleCache> shared;
  {
    const Lock lock(mutex_);
    if (const auto found = loaded_.find(device.index()); found != loaded_.end())
      return found->second->kernel();
  }
  const std::string key = std::to_string(device.index()) + ptx_;
  std::shared_ptr<const Loaded> module = shared.get().entries.find(key);
  if (!module) {
    module =
        shared.get().entries.insert(key, std::make_shared<const Loaded>(device, ptx_), key.size());
    ++compiled_;
  }
  const Lock lock(mutex_);
  return loaded_.try_emplace(device.index(), module).first->second->kernel();
}

}  // namespace gradfuse::detail::gpu
