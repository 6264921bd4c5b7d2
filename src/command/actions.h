#pragma once

#include <gradfuse/onnx.h>

/// What the command can do. Each writes its report to the standard output.
namespace gradfuse::detail::command {

struct Request {
  std::filesystem::path model, output;
  /// Each is a file, or `name=file`.
  std::vector<std::string> inputs;
  onnx::Sizes sizes;
  double seconds = 1;
  EmitOptions emit;
};

/// Returns whether all of the model is supported.
GRADFUSE_API bool inspect(const Request& request);
GRADFUSE_API void run(const Request& request);
GRADFUSE_API void bench(const Request& request);
GRADFUSE_API void convert(const Request& request);
GRADFUSE_API void emit(const Request& request);

}  // namespace gradfuse::detail::command
