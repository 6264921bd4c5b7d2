#include "core/gpu/placement.h"

#include "core/diagnostics.h"
#include "core/gpu/driver.h"
#include "core/gpu/memory.h"

namespace gradfuse::detail {
namespace {

/// The run of memory that holds all of a view's elements, in elements from its first one.
struct Extent {
  explicit Extent(const TensorState& state) : count(is(state.type.numel(), 0) ? 0 : 1) {
    for (size_t axis = 0; count > 0 && axis < state.type.rank(); ++axis) {
      const int64_t reach = (hint(state.type.shape[axis]) - 1) * state.elements.strides[axis];
      start += std::min<int64_t>(reach, 0);
      count += std::abs(reach);
    }
  }

  int64_t start = 0, count;
};

}  // namespace

Device device_for(std::span<const Tensor> tensors) {
  if (!may_use_gpus()) return {};
  for (const Tensor& tensor : tensors) {
    if (tensor.defined() && tensor.device().is_cuda()) return tensor.device();
  }
  return thread_state.device;
}

void DeviceCheck::add(const TensorType& type) {
  if (type.device.is_cuda() && !on_gpu_)
    on_gpu_ = type;
  else if (type.device.is_cuda() ? type.device != device() : !goes_anywhere(type))
    elsewhere_ = type;
}

void DeviceCheck::add(const Tensor& tensor) {
  // A tracer or a meta tensor has no memory on the CPU, and goes wherever the others are.
  if (tensor.defined() && (tensor.device().is_cuda() || state_of(tensor).elements.storage))
    add(type_of(tensor));
}

void DeviceCheck::require_one() const {
  if (!on_gpu_ || !elsewhere_) return;
  fail("needs its tensors on one device, but got {} on {} and {} on {}. Move one with to()",
       *on_gpu_, on_gpu_->device, *elsewhere_, elsewhere_->device);
}

Tensor allocate_on_gpu(Device device, TensorType type) {
  Strides strides = row_major_strides(type.shape);
  const int64_t bytes =
      checked_multiply(hint(type.numel()), static_cast<int64_t>(itemsize(type.dtype)));
  auto storage = std::make_shared<Storage>();
  storage->device = device;
  storage->on_gpu = gpu::allocate(device, static_cast<size_t>(bytes));
  std::byte* data = storage->on_gpu.get();
  return make_view(std::move(type), std::move(storage), data, std::move(strides));
}

Tensor copied_to(const Tensor& tensor, Device device) {
  const TensorState& state = state_of(tensor);
  const Device from = state.type.device;
  const Extent extent(state);
  if (from.is_cuda() && device.is_cuda() && from != device)
    return copied_to(copied_to(tensor, Device()), device);
  if (!from.is_cuda() && extent.count > hint(state.type.numel()))
    return copied_to(own_copy(tensor), device);

  // The whole run is copied and the strides are kept, so a broadcast value stays small.
  const TensorType flat{state.type.dtype, extent.count};
  const Tensor run =
      device.is_cuda() ? allocate_on_gpu(device, flat) : retained(allocate_tensor(flat));
  const Elements& to = state_of(run).elements;
  const auto item = static_cast<int64_t>(itemsize(flat.dtype));
  const std::byte* source = state.elements.data + extent.start * item;
  const auto bytes = static_cast<size_t>(extent.count * item);
  const gpu::OnGpu gpu(device.is_cuda() ? device : from);
  if (!device.is_cuda()) {
    gpu.download(to.data, source, bytes);
  } else if (from.is_cuda()) {
    gpu.copy(to.data, source, bytes);
  } else {
    gpu.upload(to.data, source, bytes);
    // Memory that is not the library's may be pinned, and is then read only later.
    if (state.elements.storage->borrowed || state.elements.storage->owner) synchronize(device);
  }
  Tensor copy =
      make_view(state.type, to.storage, to.data - extent.start * item, state.elements.strides);
  Access::state(copy)->id = state.id;
  Access::state(copy)->tapes.take(state.tapes);
  return copy;
}

Tensor on_host(const Tensor& tensor) {
  elements_on_device(tensor);
  return placed(tensor, Device());
}

}  // namespace gradfuse::detail
