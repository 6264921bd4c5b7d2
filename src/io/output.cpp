#include "io/output.h"

#include <fmt/core.h>

namespace gradfuse::io::files {

size_t bytes_of(const Tensor& tensor) {
  return static_cast<size_t>(tensor.numel().specialize()) * itemsize(tensor.dtype());
}

std::string_view row_major_bytes(const Tensor& tensor, std::string& room) {
  // A borrowed bool may be any byte, and a copy of it is 0 or 1.
  if (tensor.is_contiguous() && tensor.dtype() != bool_ && tensor.device() == cpu)
    return {static_cast<const char*>(detail::contiguous_data(tensor, tensor.dtype(), {})),
            bytes_of(tensor)};
  room.resize(bytes_of(tensor));
  detail::copy_elements(tensor, tensor.dtype(), room.data(), {});
  return room;
}

void write_file(std::string_view writer, const std::filesystem::path& path,
                detail::FunctionRef<void(detail::OutputFile&)> write) {
  detail::OutputFile file(path);
  write(file);
  if (const std::error_code error = file.commit(detail::OutputFile::Durability::OnDisk))
    throw FormatError(
        fmt::format("{}: {} cannot be written: {}", writer, path.string(), error.message()));
}

void write_tensors(std::string_view writer, const std::filesystem::path& path,
                   std::string_view header, std::span<const Tensor> tensors) {
  write_file(writer, path, [&](detail::OutputFile& file) {
    file.write(header);
    std::string room;
    for (const Tensor& tensor : tensors) file.write(row_major_bytes(tensor, room));
  });
}

}  // namespace gradfuse::io::files
