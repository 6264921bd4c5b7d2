#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>

/// UTF-8 text, with no byte-order mark and with plain line feeds. UTF-16 that has a mark is
/// converted.
std::string read_text(const std::filesystem::path& path);

nlohmann::json read_json(const std::filesystem::path& path);
