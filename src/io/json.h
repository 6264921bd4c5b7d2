#pragma once

#include <nlohmann/json.hpp>

#include "io/input_file.h"

namespace gradfuse::io::files {

using Json = nlohmann::json;

inline constexpr size_t most_json_bytes = 100'000'000;

/// `text` lies in `file`, which raises for it.
Json parse_object(const InputFile& file, std::string_view text, int most_depth = 16);

}  // namespace gradfuse::io::files
