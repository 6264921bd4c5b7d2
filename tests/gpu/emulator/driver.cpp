// The part of CUDA's driver API that gradfuse uses. Work is queued, and runs only when something
// waits for it. After a fault, every call fails.
//
// These variables describe the machine: EMULATED_CUDA_DEVICES (1), EMULATED_CUDA_VERSION (12080),
// EMULATED_CUDA_CAPABILITY (80) and EMULATED_CUDA_MIB (2048). If EMULATED_CUDA_PTX names a folder,
// each module is written there.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <functional>
#include <mutex>
#include <utility>

#include "module.h"

namespace emulator {
namespace {

enum Result : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  NoDevice = 100,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidHandle = 400,
  NotFound = 500,
};

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text ? static_cast<int>(std::strtol(text, nullptr, 10)) : fallback;
}

struct Context {
  int device;
};

struct Machine {
  std::mutex mutex;
  pid_t process = 0;
  std::map<int, Context> contexts;
  GlobalMemory memory;
  Clock clock;
  std::vector<std::function<void()>> queue;
  std::optional<Fault> fault;
  std::map<const void*, int> device_of_module;
  int64_t launches = 0, waits_of_streams = 0;
};

/// It is never destroyed, since a library may free memory as the process ends.
Machine& machine() {
  static auto* const only = new Machine;
  return *only;
}

thread_local std::array<Context*, 64> context_stack;
thread_local size_t context_depth = 0;

int current_device() { return context_stack[context_depth - 1]->device; }

int drain() {
  Machine& all = machine();
  try {
    for (const auto& work : std::exchange(all.queue, {})) work();
  } catch (const Fault& fault) {
    all.fault = fault;
  }
  return all.fault ? all.fault->code : Success;
}

int enqueue(void* stream, std::function<void()> work) {
  constexpr size_t most_queued = 1024;
  if (stream) return InvalidHandle;
  machine().queue.push_back(std::move(work));
  return machine().queue.size() < most_queued ? Success : drain();
}

int when_started(const std::function<int()>& call) {
  const std::scoped_lock lock(machine().mutex);
  return machine().process == getpid() ? call() : NotInitialized;
}

int in_context(const std::function<int()>& call) {
  return when_started([&]() -> int {
    if (context_depth == 0) return InvalidContext;
    return machine().fault ? machine().fault->code : call();
  });
}

int with_region(uint64_t address, size_t bytes, const std::function<int(Region&)>& call) {
  return in_context([&]() -> int {
    Region* region = machine().memory.find(address, bytes);
    return region ? call(*region) : InvalidValue;
  });
}

int answer(int* out, int value) {
  *out = value;
  return Success;
}

int device_count() { return setting("EMULATED_CUDA_DEVICES", 1); }

void save_ptx(const std::string& text) {
  if (const char* folder = std::getenv("EMULATED_CUDA_PTX"))
    std::ofstream(std::string(folder) + "/" + std::to_string(std::hash<std::string>()(text)) +
                  ".ptx")
        << text;
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

/// These two are the emulator's own, for tests.
int64_t emulated_launches() { return machine().launches; }
int64_t emulated_waits_of_streams() { return machine().waits_of_streams; }

int cuInit(unsigned flags) {
  const std::scoped_lock lock(machine().mutex);
  if (flags != 0) return InvalidValue;
  if (device_count() == 0) return NoDevice;
  if (machine().process == 0) machine().process = getpid();
  return machine().process == getpid() ? Success : NotInitialized;
}

int cuDriverGetVersion(int* version) {
  return answer(version, setting("EMULATED_CUDA_VERSION", 12080));
}

int cuGetErrorString(int error, const char** text) {
  const std::optional<Fault>& fault = machine().fault;
  *text = fault && fault->code == error ? fault->what()
          : error == NoDevice           ? "no CUDA-capable device is detected"
                                        : "the emulated driver refuses the call";
  return Success;
}

int cuDeviceGetCount(int* count) {
  return when_started([&] { return answer(count, device_count()); });
}

int cuDeviceGet(int* device, int ordinal) {
  return when_started([&]() -> int {
    return ordinal >= 0 && ordinal < device_count() ? answer(device, ordinal) : InvalidDevice;
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  const int capability = setting("EMULATED_CUDA_CAPABILITY", 80);
  if (attribute != 75 && attribute != 76) return InvalidValue;
  return answer(value, attribute == 75 ? capability / 10 : capability % 10);
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  return when_started([&] {
    *context = &machine().contexts.try_emplace(device, Context{device}).first->second;
    return Success;
  });
}

int cuCtxPushCurrent_v2(Context* context) {
  if (!context || context_depth == context_stack.size()) return InvalidContext;
  context_stack[context_depth++] = context;
  return Success;
}

int cuCtxPopCurrent_v2(Context** context) {
  if (context_depth == 0) return InvalidContext;
  --context_depth;
  if (context) *context = context_stack[context_depth];
  return Success;
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return in_context([&] {
    const auto room = static_cast<size_t>(setting("EMULATED_CUDA_MIB", 2048)) << 20;
    if (bytes == 0) return InvalidValue;
    if (bytes > room - machine().memory.bytes_on(current_device())) return OutOfMemory;
    *address = machine().memory.allocate(bytes, current_device());
    return Success;
  });
}

int cuMemFree_v2(uint64_t address) {
  return in_context([&]() -> int {
    const int result = drain();
    return machine().memory.free(address) ? result : InvalidValue;
  });
}

/// As for pageable memory, the source is read before this returns.
int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void* stream) {
  return with_region(to, bytes, [&](Region& region) {
    return enqueue(stream,
                   [&region, to, staged = std::string(static_cast<const char*>(from), bytes)] {
                     region.copy_in(to, staged.data(), staged.size());
                   });
  });
}

int cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return with_region(from, bytes, [&](const Region& region) {
    const int result = drain();
    if (result == Success) region.copy_out(from, to, bytes);
    return result;
  });
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void* stream) {
  return with_region(to, bytes, [&](Region& region) -> int {
    const Region* source = machine().memory.find(from, bytes);
    if (!source) return InvalidValue;
    return enqueue(stream, [=, &region] { region.copy_from(to, *source, from, bytes); });
  });
}

int cuMemsetD8Async(uint64_t to, unsigned char value, size_t bytes, void* stream) {
  return cuMemcpyHtoDAsync_v2(to, std::vector(bytes, value).data(), bytes, stream);
}

int cuModuleLoadDataEx(Module** module, const void* image, unsigned count, const int* options,
                       void** values) {
  return in_context([&]() -> int {
    const std::string text(static_cast<const char*>(image));
    save_ptx(text);
    try {
      *module = new Module(text);
    } catch (const Fault& fault) {
      // The options 5 and 6 are a buffer for errors, and its size.
      if (count == 2 && options[0] == 5 && options[1] == 6)
        std::snprintf(static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1]), "%s",
                      fault.what());
      return fault.code;
    }
    machine().device_of_module[*module] = current_device();
    return Success;
  });
}

int cuModuleGetFunction(const Kernel** kernel, const Module* module, const char* name) {
  const auto found = module->kernels.find(name);
  if (found == module->kernels.end()) return NotFound;
  *kernel = &found->second;
  return Success;
}

int cuModuleUnload(const Module* module) {
  return in_context([&] {
    const int result = drain();
    machine().device_of_module.erase(module);
    delete module;
    return result;
  });
}

int cuLaunchKernel(const Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                   void* stream, void** arguments, void** extra) {
  return in_context([&]() -> int {
    if (machine().device_of_module.at(kernel->module) != current_device()) return InvalidHandle;
    const bool is_plain =
        blocks_y * blocks_z * threads_y * threads_z == 1 && shared_bytes == 0 && !extra;
    const bool fits = blocks >= 1 && blocks <= INT32_MAX && threads >= 1 && threads <= 1024 &&
                      kernel->shared_bytes <= 48 << 10 && kernel->parameters.size() <= 512;
    if (!is_plain || !fits ||
        (kernel->required_threads != 0 && threads != kernel->required_threads))
      return InvalidValue;
    Launch launch{kernel, blocks, threads, std::vector<uint64_t>(kernel->parameters.size()),
                  current_device()};
    for (size_t i = 0; i < launch.arguments.size(); ++i)
      std::memcpy(&launch.arguments[i], arguments[i], kernel->parameters[i]);
    ++machine().launches;
    return enqueue(stream, [launch] { run(launch, machine().memory, machine().clock); });
  });
}

int cuStreamSynchronize(void* stream) {
  return in_context([&]() -> int { return stream ? InvalidHandle : drain(); });
}

int cuEventCreate(bool** event, unsigned /*flags*/) {
  return in_context([&] {
    *event = new bool(false);
    return Success;
  });
}

int cuEventRecord(bool* event, void* stream) {
  return in_context([&] { return (*event = !stream) ? Success : InvalidHandle; });
}

/// No other stream has work here, so this only counts.
int cuStreamWaitEvent(void* /*stream*/, const bool* event, unsigned /*flags*/) {
  return in_context([&] {
    machine().waits_of_streams += *event ? 1 : 0;
    return Success;
  });
}

int cuEventDestroy_v2(const bool* event) {
  delete event;
  return Success;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
