#pragma once

#include <gradfuse/training/checkpoints.h>

namespace gradfuse::io::files {

void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata);

}  // namespace gradfuse::io::files
