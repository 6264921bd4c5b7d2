#include "core/tensor_state.h"

#include <atomic>
#include <cstring>

#include "core/capture_hooks.h"
#include "core/context.h"
#include "core/diagnostics.h"
#include "core/gpu/placement.h"
#include "core/number.h"
#include "core/support/recycler.h"
#include "platform/memory.h"

namespace gradfuse::detail {
namespace {

std::shared_ptr<TensorState> new_state() {
  auto state = std::allocate_shared_for_overwrite<TensorState>(Recycler<TensorState>());
  state->id = fresh_id();
  return state;
}

std::shared_ptr<TensorState> new_state(TensorType&& type) {
  auto state = new_state();
  state->type = std::move(type);
  return state;
}

/// Returns the number of elements.
int64_t set_row_major(Strides& strides, const Shape& shape) {
  strides.resize(shape.size());
  int64_t count = 1;
  for (size_t axis = shape.size(); axis-- > 0;)
    count = checked_multiply(strides[axis] = count, hint(shape[axis]));
  return count;
}

void allocate(Elements& elements, int64_t count, DType dtype,
              std::pmr::memory_resource* allocator) {
  const auto bytes =
      static_cast<size_t>(checked_multiply(count, static_cast<int64_t>(itemsize(dtype))));
  auto storage = std::allocate_shared<Storage>(Recycler<Storage>());
  elements.data = storage->tiny.data();
  if (allocator && bytes > 0) {
    elements.data = static_cast<std::byte*>(allocator->allocate(bytes, Buffer::alignment));
    storage->owner = {elements.data,
                      [=](void* data) { allocator->deallocate(data, bytes, Buffer::alignment); }};
  } else if (bytes > storage->tiny.size()) {
    storage->buffer = Buffer(bytes);
    elements.data = storage->buffer.data();
  }
  if (allocator || bytes <= storage->tiny.size()) storage->live = LiveBytes(bytes);
  elements.storage = std::move(storage);
}

Tensor allocate_in(DType dtype, std::span<const int64_t> shape,
                   std::pmr::memory_resource* allocator) {
  auto state = new_state();
  state->type.dtype = dtype;
  state->type.shape.append(shape.begin(), shape.end());
  state->elements.contiguous = true;
  allocate(state->elements, set_row_major(state->elements.strides, state->type.shape), dtype,
           allocator);
  return Access::make<Tensor>(std::move(state));
}

/// Copies from a mapped file in parts, and drops each part's pages, so that weights do not take
/// their memory twice while they are loaded.
void copy_mapped(std::string_view mapped, std::byte* out) {
  constexpr size_t most_bytes = size_t{4} << 20;
  for (size_t done = 0; done < mapped.size(); done += most_bytes) {
    const std::string_view part = mapped.substr(done, most_bytes);
    std::memcpy(out + done, part.data(), part.size());
    drop_pages(part);
  }
}

bool is_row_major(const Shape& shape, const Strides& strides) {
  bool dense = true;
  int64_t expected = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t size = hint(shape[axis]);
    if (size == 0) return true;
    dense = dense && (size == 1 || strides[axis] == expected);
    expected *= size;
  }
  return dense;
}

}  // namespace

Tensor own_copy(const Tensor& tensor) {
  const TensorState& state = state_of(tensor);
  if (state.type.device.is_cuda()) return copied_to(tensor, state.type.device);
  Tensor copy = allocate_in(state.type.dtype, hints_of(state.type.shape), nullptr);
  if (state.elements.storage->mapped && state.elements.contiguous && state.type.dtype != bool_)
    copy_mapped(bytes_in(tensor), elements_of(copy).data);
  else
    write_elements(tensor, state.type.dtype, elements_of(copy).data);
  Access::state(copy)->id = state.id;
  Access::state(copy)->tapes.take(state.tapes);
  return copy;
}

uint64_t fresh_id() {
  // Each thread takes a range at a time, so that making a tensor needs no shared counter.
  constexpr uint64_t range = 1 << 16;
  static constinit std::atomic<uint64_t> next_range = range;
  static constinit thread_local uint64_t next = 0;
  uint64_t id = next++;
  if (id % range == 0) [[unlikely]]
    next = (id = next_range.fetch_add(range)) + 1;
  return id;
}

void raise_undefined() {
  fail("needs a tensor with a value, but got a default-constructed or moved-from one");
}

void raise_escaped(const Tensor& tracer) {
  fail<compiler::GraphCaptureError>(
      "got a tracer ({}) from a capture that has ended, is on another thread or is disabled. A "
      "compiled "
      "function hands out values by returning them, by assigning them to a variable, or as the "
      "arguments of an opaque function",
      type_of(tracer));
}

const Elements& elements_on_device(const Tensor& tensor) {
  if (is_tracer(tensor)) {
    if (!thread_state.capture) raise_escaped(tensor);
    thread_state.capture->make_real(tensor);
  } else if (thread_state.capture) {
    thread_state.capture->note_effect();  // What is captured next may depend on these values.
  }
  if (is_meta(tensor))
    fail("a meta tensor ({}) has no values to read. Compute it with another backend",
         type_of(tensor));
  return state_of(tensor).elements;
}

const Elements& elements_of(const Tensor& tensor) {
  const Elements& elements = elements_on_device(tensor);
  if (tensor.device().is_cuda()) {
    fail("needs the memory of the CPU, but got {} on {}. Move it first, with to(cpu)",
         type_of(tensor), tensor.device());
  }
  return elements;
}

Tensor allocate_tensor(const TensorType& type) {
  return allocate_tensor(type.dtype, hints_of(type.shape));
}

Tensor allocate_tensor(DType dtype, std::span<const int64_t> shape) {
  return allocate_in(dtype, shape, this_context().allocator);
}

Tensor make_meta(TensorType type) {
  Strides strides = row_major_strides(type.shape);
  return make_view(std::move(type), nullptr, nullptr, std::move(strides));
}

Tensor make_tracer(TensorType type, uint64_t capture, uint32_t node) {
  auto state = new_state(std::move(type));
  state->capture = capture;
  state->node = node;
  return Access::make<Tensor>(std::move(state));
}

Tensor make_view(TensorType type, std::shared_ptr<const Storage> storage, std::byte* data,
                 Strides strides) {
  auto state = new_state(std::move(type));
  const bool contiguous = is_row_major(state->type.shape, strides);
  state->type.device = storage ? storage->device : Device();
  state->elements = {std::move(storage), data, std::move(strides), contiguous};
  return Access::make<Tensor>(std::move(state));
}

Tensor make_alias(const Tensor& tensor) {
  auto state = std::allocate_shared<TensorState>(Recycler<TensorState>(), state_of(tensor));
  state->id = fresh_id();
  state->source = {};
  return Access::make<Tensor>(std::move(state));
}

Tensor viewed_as_pairs(const Tensor& tensor) {
  const Elements& elements = elements_on_device(tensor);
  TensorType type{to_real(tensor.dtype()), tensor.shape()};
  type.shape.push_back(2);
  Strides strides = elements.strides;
  for (int64_t& stride : strides) stride *= 2;
  strides.push_back(1);
  return make_view(std::move(type), elements.storage, elements.data, std::move(strides));
}

Tensor viewed_as_complex(const Tensor& pairs) {
  const Elements& elements = elements_on_device(pairs);
  TensorType type{to_complex(pairs.dtype()), pairs.shape()};
  type.shape.pop_back();
  Strides strides = row_major_strides(type.shape);
  return make_view(std::move(type), elements.storage, elements.data, std::move(strides));
}

Tensor make_constant(TensorType type, const Number& value) {
  Elements one;
  allocate(one, 1, type.dtype, nullptr);
  store_element(one.data, type.dtype, value);
  one.strides.resize(type.rank(), 0);
  return make_view(std::move(type), std::move(one.storage), one.data, std::move(one.strides));
}

Strides row_major_strides(const Shape& shape) {
  Strides strides;
  set_row_major(strides, shape);
  return strides;
}

bool is_borrowed(const Tensor& tensor) {
  const Storage* storage = state_of(tensor).elements.storage.get();
  return storage && storage->borrowed;
}

Tensor retained(const Tensor& tensor) {
  const Storage* storage = state_of(tensor).elements.storage.get();
  return !storage || (!storage->borrowed && !storage->owner) ? tensor : own_copy(tensor);
}

Tensor as_contiguous(const Tensor& tensor) {
  const Tensor own = on_host(tensor);
  return own.is_contiguous() ? retained(own) : own_copy(own);
}

std::string_view bytes_in(const Tensor& tensor) {
  const TensorType& type = type_of(tensor);
  return {reinterpret_cast<const char*>(elements_of(tensor).data),
          static_cast<size_t>(hint(type.numel())) * itemsize(type.dtype)};
}

std::vector<Number> numbers_of(const Tensor& tensor) {
  std::vector<Number> numbers;
  for_each_element(on_host(tensor), [&](const std::byte* address) {
    numbers.push_back(load_element(address, tensor.dtype()));
  });
  return numbers;
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return same(type_of(a), type_of(b)) && bytes_in(as_contiguous(a)) == bytes_in(as_contiguous(b));
}

bool is_held_only_by(const Tensor& tensor, int holders) {
  const Elements& elements = state_of(tensor).elements;
  const bool alone =
      Access::state(tensor).use_count() == holders && elements.storage.use_count() == 1;
  // Another thread may have just read the memory and dropped its handle. The fence orders those
  // reads before any write by this thread.
  std::atomic_thread_fence(std::memory_order_acquire);
  return alone && elements.contiguous &&
         (elements.data == elements.storage->buffer.data() ||
          elements.data == elements.storage->on_gpu.get());
}

Tensor make_borrowed(TensorType type, void* data, Strides strides, Lender lender) {
  auto storage = std::make_shared<Storage>();
  storage->borrowed = true;
  storage->mapped = lender.mapped;
  storage->device = lender.device;
  storage->owner = std::move(lender.owner);
  return make_view(std::move(type), std::move(storage), static_cast<std::byte*>(data),
                   std::move(strides));
}

}  // namespace gradfuse::detail
