#pragma once

#include <gradfuse/detail/function_ref.h>
#include <gradfuse/detail/output_file.h>
#include <gradfuse/tensor.h>

#include <filesystem>
#include <span>
#include <string_view>

namespace gradfuse::io::files {

size_t bytes_of(const Tensor& tensor);

/// The elements as a file has them: a view of the tensor's own memory, or else of `room`.
std::string_view row_major_bytes(const Tensor& tensor, std::string& room);

/// Replaces a file by what `write` writes. `writer` is the function that messages name.
void write_file(std::string_view writer, const std::filesystem::path& path,
                detail::FunctionRef<void(detail::OutputFile&)> write);

/// The same, with `header` and then the elements of each tensor.
void write_tensors(std::string_view writer, const std::filesystem::path& path,
                   std::string_view header, std::span<const Tensor> tensors);

}  // namespace gradfuse::io::files
