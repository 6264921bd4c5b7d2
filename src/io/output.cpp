#include "io/output.h"

#include <fmt/core.h>
#include <gradfuse/detail/output_file.h>

namespace gradfuse::io::files {

size_t bytes_of(const Tensor& tensor) {
  return static_cast<size_t>(tensor.numel().specialize()) * itemsize(tensor.dtype());
}

void write_tensors(std::string_view writer, const std::filesystem::path& path,
                   std::string_view header, std::span<const Tensor> tensors) {
  detail::OutputFile file(path);
  file.write(header);
  for (const Tensor& tensor : tensors) {
    if (tensor.is_contiguous()) {
      file.write({static_cast<const char*>(detail::contiguous_data(tensor, tensor.dtype(), {})),
                  bytes_of(tensor)});
    } else {
      std::string bytes(bytes_of(tensor), '\0');
      detail::copy_elements(tensor, tensor.dtype(), bytes.data(), {});
      file.write(bytes);
    }
  }
  if (const std::error_code error = file.commit(detail::OutputFile::Durability::OnDisk))
    throw FormatError(
        fmt::format("{}: {} cannot be written: {}", writer, path.string(), error.message()));
}

}  // namespace gradfuse::io::files
