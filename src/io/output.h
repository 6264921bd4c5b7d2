#pragma once

#include <gradfuse/tensor.h>

#include <filesystem>
#include <span>
#include <string_view>

namespace gradfuse::io::files {

size_t bytes_of(const Tensor& tensor);

/// Replaces a file by `header` and then the elements of each tensor, in row-major order. `writer`
/// is the function that messages name.
void write_tensors(std::string_view writer, const std::filesystem::path& path,
                   std::string_view header, std::span<const Tensor> tensors);

}  // namespace gradfuse::io::files
