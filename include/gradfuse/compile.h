#pragma once

#include <gradfuse/tree.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeinfo>

namespace gradfuse {

struct CompileOptions {
  /// `"native"`, or `"reference"` for the plain interpreter. Empty means `"native"`.
  std::string backend = {};
  /// Whether sizes are symbolic. Unset: a size is fixed at first, and symbolic once it has changed.
  std::optional<bool> dynamic = {};
  /// Whether it is an error, instead of a warning, when a call would have to run eagerly.
  bool fullgraph = false;
  /// How many signatures are captured. Further ones run eagerly.
  int recompile_limit = 8;
  /// What messages call the function.
  std::string name = {};
  /// Whether to run the function as it is, with no capture.
  bool disable = false;
};

struct CompileStats {
  int64_t calls = 0;
  int64_t captures = 0;
  /// Calls that ran eagerly, in whole or in part.
  int64_t fallbacks = 0;
  /// Kernel launches in all its plans, backward ones included.
  int64_t kernels = 0;
  /// Kernels for which code was generated, because no cache had them.
  int64_t kernels_compiled = 0;
  /// The most memory that one run took for intermediate values.
  int64_t arena_bytes = 0;
};

namespace detail {

class CaptureCache;

/// The part of a compiled function that does not depend on its C++ types.
class GRADFUSE_API CompiledCore {
 public:
  using Body = FunctionRef<tree::Flat(const tree::Flat&)>;

  CompiledCore(const CompileOptions& options, Location where);
  tree::Flat call(const std::type_info& types, WriteTrees arguments, Body body) const;
  CompileStats stats() const;

  /// Raises if the function rebound a tensor in an argument, which its caller would not see.
  static void check_unchanged(const tree::Flat& before, const tree::Flat& after);

 private:
  std::shared_ptr<CaptureCache> cache_;
};

}  // namespace detail

template <class Signature>
class Function;

/// What `compile` returns. Copies share one cache.
template <class Fn>
class Compiled {
 public:
  template <class... Args>
  auto operator()(const Args&... args) const {
    using Inputs = std::tuple<detail::Stored<Args>...>;
    using Result = std::remove_cvref_t<std::invoke_result_t<Fn&, detail::Stored<Args>&...>>;

    const auto write = [&](detail::TreeWriter& writer) {
      detail::write_arguments(writer, args...);
    };
    const auto body = [&](const tree::Flat& flat) {
      auto inputs = tree::unflatten<Inputs>(flat.structure, flat.leaves);
      tree::Flat outputs;
      if constexpr (std::is_void_v<Result>) {
        std::apply(*fn_, inputs);
      } else {
        outputs = tree::flatten(std::apply(*fn_, inputs));
      }
      detail::CompiledCore::check_unchanged(flat, tree::flatten(inputs));
      return outputs;
    };
    [[maybe_unused]] const tree::Flat outputs = core_.call(typeid(Inputs), write, body);
    if constexpr (!std::is_void_v<Result>) {
      return tree::unflatten<Result>(outputs.structure, outputs.leaves);
    }
  }

  CompileStats stats() const { return core_.stats(); }

 private:
  friend detail::Access;
  template <class Signature>
  friend class Function;

  Compiled(detail::Access, Fn fn, const CompileOptions& options, detail::Location where)
      : fn_(std::make_shared<Fn>(std::move(fn))), core_(options, where) {}

  std::shared_ptr<Fn> fn_;
  detail::CompiledCore core_;
};

/// A compiled function under a type that can be named, for members and parameters.
template <class Result, class... Args>
class Function<Result(Args...)> {
 public:
  template <class Fn>
  Function(const Compiled<Fn>& compiled) : call_(compiled), core_(compiled.core_) {}

  Result operator()(const std::remove_reference_t<Args>&... args) const { return call_(args...); }
  CompileStats stats() const { return core_.stats(); }

 private:
  std::function<Result(const std::remove_reference_t<Args>&...)> call_;
  detail::CompiledCore core_;
};

namespace compiler {

/// A function with the results and gradients of `fn` that runs as fused machine code.
///
/// `fn` takes and returns trees, and runs once for each signature, on stand-ins. Only arguments and
/// the contents of variables are live: tensors and numbers that `fn` closes over, and which
/// variables it uses, are fixed at that moment. A call that raises changes no variable.
template <class Fn>
Compiled<Fn> compile(Fn fn, const CompileOptions& options = {},
                     detail::Location where = detail::Location::current()) {
  return detail::Access::make<Compiled<Fn>>(std::move(fn), options, where);
}

}  // namespace compiler

using compiler::compile;

}  // namespace gradfuse
