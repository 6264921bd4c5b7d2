#include "core/gpu/driver.h"

#include <charconv>
#include <deque>
#include <ostream>

#include "core/diagnostics.h"
#include "core/gpu/placement.h"
#include "platform/mutex.h"
#include "platform/process.h"

namespace gradfuse {
namespace detail::gpu {
namespace {

/// CUDA 11.0, the first that knows sm_80.
constexpr int least_driver_version = 11'000;
constexpr int least_major_capability = 8;

struct LoadedDriver {
  Driver driver;
  /// Why no GPU can be used. Empty if they can.
  std::string problem;
  uint32_t generation = process_generation();
  std::deque<Lazy<Handle>> contexts;
};

std::string describe_outcome(const Driver& driver, Outcome outcome) {
  const char* text = nullptr;
  driver.get_error_text(outcome, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "an unknown error", outcome);
}

/// Returns the problem, if there is one.
std::string start_driver(Driver& driver, int& count) {
  void* library = load_library("libcuda.so.1");
  if (!library) return "NVIDIA's driver, libcuda.so.1, is not installed";
  bool is_whole = true;
#define GRADFUSE_FIND(name, symbol, ...)                                                \
  driver.name = reinterpret_cast<decltype(driver.name)>(find_symbol(library, #symbol)); \
  is_whole = is_whole && driver.name;
  GRADFUSE_DRIVER_FUNCTIONS(GRADFUSE_FIND)
#undef GRADFUSE_FIND
  int version = 0;
  if (driver.get_version) driver.get_version(&version);
  if (!is_whole || version < least_driver_version) {
    return fmt::format("NVIDIA's driver must support CUDA 11.0, but supports {}.{}. Update it",
                       version / 1000, version % 1000 / 10);
  }
  Outcome outcome = driver.initialize(0);
  if (outcome == succeeded) outcome = driver.count_devices(&count);
  if (outcome == succeeded) return {};
  return "NVIDIA's driver does not start: " + describe_outcome(driver, outcome);
}

LoadedDriver& loaded_driver() {
  static constinit Lazy<LoadedDriver> loaded;
  return loaded.get([] {
    LoadedDriver made;
    int count = 0;
    made.problem = start_driver(made.driver, count);
    made.contexts = std::deque<Lazy<Handle>>(static_cast<size_t>(count));
    return made;
  });
}

const Driver& driver_for(Device device) {
  const LoadedDriver& loaded = loaded_driver();
  if (!loaded.problem.empty()) fail("{} cannot be used: {}", device, loaded.problem);
  if (loaded.generation != process_generation()) {
    fail(
        "{} cannot be used in a forked child of a process that has loaded NVIDIA's driver. Start "
        "the child with spawn, or fork first",
        device);
  }
  if (device.index() >= std::ssize(loaded.contexts))
    fail("{} does not exist: the number of GPUs is {}", device, loaded.contexts.size());
  return loaded.driver;
}

}  // namespace

OnGpu::OnGpu(Device device) : device_(device), driver_(driver_for(device)) {
  check(driver_.push_context(loaded_driver().contexts[static_cast<size_t>(device.index())].get([&] {
    constexpr int major_attribute = 75, minor_attribute = 76;
    int number = 0, major = 0, minor = 0;
    check(driver_.get_device(&number, device.index()));
    check(driver_.get_attribute(&major, major_attribute, number));
    check(driver_.get_attribute(&minor, minor_attribute, number));
    if (major < least_major_capability)
      fail("{} must be sm_80 (Ampere) or newer, but is sm_{}{}", device, major, minor);
    Handle context = nullptr;
    check(driver_.retain_context(&context, number));
    return context;
  })));
}

OnGpu::~OnGpu() {
  Handle popped = nullptr;
  driver_.pop_context(&popped);
}

void OnGpu::check(Outcome outcome) const {
  if (outcome != succeeded) fail("{} has failed: {}", device_, describe_outcome(driver_, outcome));
}

void OnGpu::upload(std::byte* to, const void* from, size_t bytes) const {
  if (bytes > 0) check(driver_.upload(to, from, bytes, default_stream));
}

void OnGpu::copy(std::byte* to, const std::byte* from, size_t bytes) const {
  if (bytes > 0) check(driver_.copy(to, from, bytes, default_stream));
}

void OnGpu::clear(std::byte* memory, size_t bytes) const {
  check(driver_.fill(memory, 0, bytes, default_stream));
}

void OnGpu::download(void* to, const std::byte* from, size_t bytes) const {
  if (bytes > 0) check(driver_.download(to, from, bytes));
}

void after_all_work(Device device, Outcome (*release)(const Driver&, void*), void* what) noexcept {
  try {
    const OnGpu gpu(device);
    gpu.check(gpu->wait_for_stream(default_stream));
    if (release) release(*gpu.operator->(), what);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the next use of the GPU raises the same error.
  }
}

void make_stream_wait(Device device, Handle stream) {
  constexpr unsigned without_timing = 2;
  const OnGpu gpu(device);
  Handle event = nullptr;
  gpu.check(gpu->make_event(&event, without_timing));
  Outcome outcome = gpu->record_event(event, default_stream);
  if (outcome == succeeded) outcome = gpu->wait_for_event(stream, event, 0);
  gpu->destroy_event(event);
  gpu.check(outcome);
}

}  // namespace detail::gpu

using namespace detail;

Device::Device(std::string_view name) {
  if (name == "cpu") return;
  const std::string_view number = name.starts_with("cuda:") ? name.substr(5) : "";
  int index = 0;
  const auto [end, error] = std::from_chars(number.begin(), number.end(), index);
  if (name != "cuda" && (error != std::errc() || end != number.end()))
    fail("a device must be \"cpu\", \"cuda\" or such as \"cuda:1\", but got \"{}\"", name);
  *this = cuda(index);
}

Device cuda(int index) {
  if (index < 0 || index > INT16_MAX) fail("a GPU's number must be from 0 on, but got {}", index);
  Device device;
  Access::state(device) = static_cast<int16_t>(index);
  const gpu::OnGpu usable(device);
  has_named_a_gpu = true;
  return device;
}

int cuda_device_count() {
  const gpu::LoadedDriver& loaded = gpu::loaded_driver();
  return loaded.generation == process_generation() ? static_cast<int>(loaded.contexts.size()) : 0;
}

void synchronize(Device device) {
  if (!device.is_cuda()) return;
  const gpu::OnGpu gpu(device);
  gpu.check(gpu->wait_for_stream(gpu::default_stream));
}

std::string to_string(Device device) {
  return device.is_cuda() ? fmt::format("cuda:{}", device.index()) : "cpu";
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace gradfuse
