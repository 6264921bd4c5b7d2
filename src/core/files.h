#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

namespace gradfuse::detail {

/// Writes a temporary file beside `path` and renames it, so that a failure leaves the old file
/// whole.
std::error_code replace_file(const std::filesystem::path& path, std::string_view content);

}  // namespace gradfuse::detail
