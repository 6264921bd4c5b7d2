#include "core/dlpack.h"

#include <gradfuse/dlpack.h>
#include <gradfuse/ops/factories.h>

#include <array>

#include "core/diagnostics.h"
#include "core/gpu/driver.h"
#include "core/tensor_state.h"

namespace gradfuse::detail {

bool is_host_memory(int device_type) {
  enum : uint8_t { Cpu = 1, CudaHost = 3, RocmHost = 11, CudaManaged = 13 };
  return device_type == Cpu || device_type == CudaHost || device_type == RocmHost ||
         device_type == CudaManaged;
}

std::optional<DType> dtype_of_dlpack(int code, int bits, int lanes) {
  for (const DTypeInfo& row : dtype_table) {
    if (code == row.dlpack && bits == row.bits && lanes == 1) return row.dtype;
  }
  return std::nullopt;
}

Tensor as_memory_of(Device gpu, const Tensor& borrowed) {
  const Elements& elements = state_of(borrowed).elements;
  // The owner may reuse the memory on another stream, while queued kernels still have to read it.
  const auto release = [gpu, owner = elements.storage](const void*) {
    gpu::after_all_work(gpu, nullptr, nullptr);
  };
  return make_borrowed(type_of(borrowed), elements.data, elements.strides,
                       {.owner = {elements.data, release}, .device = gpu});
}

Tensor borrow_dlpack(const DLPackFields& fields, std::shared_ptr<const void> owner,
                     Location where) {
  const OpScope op("from_dlpack", where);
  if (!is_host_memory(fields.device_type) && fields.device_type != dlpack_cuda)
    fail("needs memory of the CPU or of CUDA, but got device type {}", fields.device_type);
  if (fields.rank < 0 || (fields.rank > 0 && !fields.shape))
    fail<ShapeError>("needs a size for each axis, but got none for {} axes", fields.rank);
  const std::optional<DType> dtype = dtype_of_dlpack(fields.code, fields.bits, fields.lanes);
  if (!dtype)
    fail<DTypeError>("needs a dtype that gradfuse has, but got code {} with {} bits and {} lanes",
                     fields.code, fields.bits, fields.lanes);
  BlobOptions options{.owner = std::move(owner)};
  if (fields.strides) options.strides.assign(fields.strides, fields.strides + fields.rank);
  const auto* data = static_cast<const std::byte*>(fields.data);
  const Tensor view = borrow(data ? data + fields.byte_offset : nullptr, *dtype,
                             Shape(fields.shape, fields.shape + fields.rank), options, where);
  return fields.device_type == dlpack_cuda ? as_memory_of(cuda(fields.device_id), view) : view;
}

}  // namespace gradfuse::detail
