#include "compiler/host_functions.h"

#include <unordered_map>

#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail {
namespace {

struct HandledFunction;

// A backend copies tensors as it likes, so a handle is a number, and not an address.
constinit std::mutex handles_mutex;
constinit Lazy<std::unordered_map<int64_t, std::weak_ptr<HandledFunction>>> handles;

/// The storage of a handle's tensor. It owns the function, which so lives as long as the handle.
struct HandledFunction : Storage {
  explicit HandledFunction(TensorsFunction function) : function(std::move(function)) {}
  HandledFunction(const HandledFunction&) = delete;
  HandledFunction& operator=(const HandledFunction&) = delete;
  ~HandledFunction() {
    const Lock lock(handles_mutex);
    handles.get().erase(number);
  }

  int64_t number = static_cast<int64_t>(fresh_id());
  TensorsFunction function;
};

}  // namespace

Tensor make_function_handle(TensorsFunction function) {
  const auto own = std::make_shared<HandledFunction>(std::move(function));
  Tensor handle = make_view({int64}, own, reinterpret_cast<std::byte*>(&own->number), {});
  Access::state(handle)->source.number = true;
  const Lock lock(handles_mutex);
  handles.get()[own->number] = own;
  return handle;
}

Tensors run_by_handle(std::span<const Tensor> inputs) {
  const auto number = inputs.back().item<int64_t>();
  std::shared_ptr<HandledFunction> own;
  if (const Lock lock(handles_mutex); handles.get().contains(number))
    own = handles.get()[number].lock();
  if (!own) fail("an opaque call needs the inputs that its graph was given, but got others");
  return own->function(inputs.first(inputs.size() - 1));
}

}  // namespace gradfuse::detail
