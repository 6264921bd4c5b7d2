// The built-in backends, their options, and the modes that stand for those.

#include "backends/cpu/backend.h"
#include "backends/reference/reference.h"
#include "compiler/backends/check_backend.h"
#include "compiler/backends/registry.h"
#include "ir/passes.h"
#include "runtime/capture/functions.h"
#include "runtime/isolation.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse {
namespace detail {
namespace {

using compiler::Options;

class NodeByNode final : public Executable {
 public:
  explicit NodeByNode(const Graph& graph) : graph_(flatten_calls(graph)) {}

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const Isolation isolation;
    const Graph sized = with_sizes(graph_, {graph_.symbols, Shape(sizes.begin(), sizes.end())});
    outputs = followed_by(outputs, checked_results("the eager backend", evaluate(sized, inputs),
                                                   output_types(sized)));
  }
  CodeStats stats() const override { return {}; }

 private:
  Graph graph_;
};

struct EagerBackend final : Backend {
  std::shared_ptr<const Executable> compile(const Graph& graph) const override {
    return std::make_shared<NodeByNode>(graph);
  }
};

constexpr EagerBackend node_by_node;

template <class T>
T value_of(const std::string& name, const compiler::Option& value) {
  if (!std::holds_alternative<T>(value))
    fail<DTypeError>("the option {} must be {}, but got another kind of value", name,
                     std::is_same_v<T, bool> ? "a bool" : "an integer");
  return std::get<T>(value);
}

BackendPointer make_native(const Options& options) {
  static constinit Lazy<BackendPointer> plain;
  if (options.empty()) return plain.get([] { return native_backend({}); });
  NativeOptions native;
  for (const auto& [name, value] : options) {
    if (name == "threads") {
      const auto count = value_of<int64_t>(name, value);
      if (count < 1) fail("the option threads must be at least 1, but got {}", count);
      native.threads = static_cast<int>(std::min<int64_t>(count, INT32_MAX));
    } else if (name == "keep_buffers") {
      native.keep_buffers = value_of<bool>(name, value);
    } else if (name == "autotune") {
      native.autotune = value_of<bool>(name, value);
    } else {
      fail(
          "the options of the backend \"native\" are autotune, keep_buffers and threads, but got "
          "\"{}\"",
          name);
    }
  }
  return native_backend(native);
}

BackendPointer without_options(const char* name, const Backend& backend, const Options& options) {
  if (!options.empty())
    fail("the backend \"{}\" takes no mode and no options, but got \"{}\"", name,
         options.begin()->first);
  return unowned(backend);
}

}  // namespace

std::vector<BackendEntry> built_in_backends() {
  return {
      {.name = "native", .make = make_native},
      {.name = "reference",
       .tags = {"debug"},
       .make =
           [](const Options& options) {
             return without_options("reference", reference_backend(), options);
           }},
      {.name = "eager",
       .tags = {"debug"},
       .make =
           [](const Options& options) { return without_options("eager", node_by_node, options); }},
      {.name = "check",
       .tags = {"debug"},
       .make =
           [](const Options& options) {
             return without_options("check", check_backend(), options);
           }},
  };
}

}  // namespace detail

std::map<std::string, compiler::Options> compiler::list_mode_options() {
  return {{"default", {}},
          {"reduce-overhead", {{"threads", 1}, {"keep_buffers", true}}},
          {"max-autotune", {{"autotune", true}}}};
}

compiler::Options compiler::list_mode_options(const std::string& mode) {
  const auto modes = list_mode_options();
  if (!modes.contains(mode))
    detail::fail("the mode must be default, reduce-overhead or max-autotune, but got \"{}\"", mode);
  return modes.at(mode);
}

}  // namespace gradfuse
