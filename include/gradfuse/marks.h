#pragma once

#include <gradfuse/compile.h>
#include <gradfuse/detail/named_tree.h>

/// What controls a capture. A mark wraps a callable and returns one, which eagerly just runs it.
namespace gradfuse {

namespace detail {

struct CaptureSuspension;

enum class Opacity : uint8_t { Tensors, Trees, Effects };

/// "the function marked with `mark` at file:line"
GRADFUSE_API std::string name_marked(const char* mark, Location where);
[[noreturn]] GRADFUSE_API void raise_disallowed(const std::string& name);

/// Adds an opaque node to this thread's capture. `out_shapes` may be null.
GRADFUSE_API tree::Flat call_opaque(Opacity opacity, const std::string& name,
                                    const NamedTree& arguments,
                                    std::function<NamedTree(const tree::Flat&)> function,
                                    const TreeFunction* out_shapes);

template <class Fn, class OutShapes>
auto opaque(Opacity opacity, std::string name, Fn fn, OutShapes out_shapes) {
  return [=, name = std::move(name), fn = std::make_shared<Fn>(std::move(fn)),
          out_shapes = std::make_shared<OutShapes>(std::move(out_shapes))]<class... Args>(
             const Args&... args) {
    if (!compiler::is_compiling()) return std::invoke(*fn, stored(args)...);
    using Result = std::remove_cvref_t<std::invoke_result_t<Fn&, const Stored<Args>&...>>;
    const auto run = [fn](const tree::Flat& flat) { return on_trees<Stored<Args>...>(*fn)(flat); };
    const auto call = [&](const TreeFunction& shapes) {
      return call_opaque(opacity, name, named_arguments(args...), run, &shapes);
    };
    if constexpr (std::is_void_v<Result>) {
      call([](const tree::Flat&) { return NamedTree(); });
    } else if constexpr (std::is_null_pointer_v<OutShapes>) {
      return rebuilt<Result>(call_opaque(opacity, name, named_arguments(args...), run, nullptr));
    } else {
      return rebuilt<Result>(call(on_trees<Stored<Args>...>(*out_shapes)));
    }
  };
}

class ConstantResultCache;

class GRADFUSE_API ConstantResults {
 public:
  using Value = std::shared_ptr<const void>;

  explicit ConstantResults(std::string name);
  Value find_or_make(const std::type_info& types, WriteTrees arguments,
                     FunctionRef<Value()> make) const;

 private:
  std::shared_ptr<ConstantResultCache> cache_;
};

}  // namespace detail

namespace compiler {

/// While one exists, `is_compiling()` is false and compiled functions run uncompiled, on this
/// thread. Using a stand-in raises.
class GRADFUSE_API CaptureDisabled {
 public:
  CaptureDisabled();
  CaptureDisabled(const CaptureDisabled&) = delete;
  CaptureDisabled& operator=(const CaptureDisabled&) = delete;
  ~CaptureDisabled();

 private:
  std::unique_ptr<detail::CaptureSuspension> state_;
};

[[nodiscard]] inline CaptureDisabled disable_capture() { return {}; }

/// Under capture, `fn` is one node that runs on real tensors in every call. It must be pure, and
/// take and return only tensors. Gradients flow through it, by running it again. It outlives the
/// body that calls it, so it must not refer to that body's locals.
///
/// `out_shapes` takes the same arguments, as stand-ins, and returns a tree with the results' shapes
/// and dtypes. Without it, those come from a first run, which fixes the arguments' sizes and cannot
/// be in a loop or a branch.
template <class Fn, class OutShapes = std::nullptr_t>
auto allow_in_graph(Fn fn, OutShapes out_shapes = {},
                    detail::Location where = detail::Location::current()) {
  return detail::opaque(detail::Opacity::Tensors, detail::name_marked("allow_in_graph", where),
                        std::move(fn), std::move(out_shapes));
}

/// As `allow_in_graph`, for a function that takes and returns any trees.
template <class Fn, class OutShapes = std::nullptr_t>
auto nonstrict_trace(Fn fn, OutShapes out_shapes = {},
                     detail::Location where = detail::Location::current()) {
  return detail::opaque(detail::Opacity::Trees, detail::name_marked("nonstrict_trace", where),
                        std::move(fn), std::move(out_shapes));
}

struct DisableOptions {
  /// Whether compiled functions inside it run uncompiled.
  bool recursive = true;
  /// For messages and `explain`.
  std::string reason = {};
};

/// As `nonstrict_trace`, for a function with effects. It runs once a call, in order, also if its
/// result is not used. It has no derivative.
template <class Fn, class OutShapes = std::nullptr_t>
auto disable(Fn fn, const DisableOptions& options = {}, OutShapes out_shapes = {},
             detail::Location where = detail::Location::current()) {
  auto run = [fn = std::move(fn), recursive = options.recursive](const auto&... args) mutable {
    std::optional<CaptureDisabled> scope;
    if (recursive) scope.emplace();
    return std::invoke(fn, args...);
  };
  const std::string reason = options.reason.empty() ? "" : " (" + options.reason + ")";
  return detail::opaque(detail::Opacity::Effects, detail::name_marked("disable", where) + reason,
                        std::move(run), std::move(out_shapes));
}

/// Under capture, calling it raises `GraphCaptureError`.
template <class Fn>
auto disallow_in_graph(Fn fn, detail::Location where = detail::Location::current()) {
  return [fn = std::make_shared<Fn>(std::move(fn)), where](auto&&... args) -> decltype(auto) {
    if (is_compiling()) detail::raise_disallowed(detail::name_marked("disallow_in_graph", where));
    return std::invoke(*fn, std::forward<decltype(args)>(args)...);
  };
}

/// Under capture, `fn` is skipped.
template <class Fn>
auto unused(Fn fn) {
  return [fn = std::make_shared<Fn>(std::move(fn))]<class... Args>(Args&&... args) {
    static_assert(std::is_void_v<std::invoke_result_t<Fn&, Args...>>,
                  "a function that is skipped must return nothing");
    if (!is_compiling()) std::invoke(*fn, std::forward<Args>(args)...);
  };
}

/// Under capture, `fn` runs once for each set of arguments, which must not be stand-ins. Its result
/// is a constant of every capture until `reset`.
template <class Fn>
auto assume_constant_result(Fn fn, detail::Location where = detail::Location::current()) {
  return [fn = std::make_shared<Fn>(std::move(fn)),
          results = detail::ConstantResults(detail::name_marked(
              "assume_constant_result", where))]<class... Args>(const Args&... args) {
    if (!is_compiling()) return std::invoke(*fn, args...);
    using Result = std::remove_cvref_t<std::invoke_result_t<Fn&, const Args&...>>;
    const auto write = [&](detail::TreeWriter& writer) {
      detail::write_arguments(writer, args...);
    };
    const auto make = [&] { return std::make_shared<const Result>(std::invoke(*fn, args...)); };
    return *std::static_pointer_cast<const Result>(
        results.find_or_make(typeid(std::tuple<detail::Stored<Args>...>), write, make));
  };
}

/// Eagerly it runs `original`, and under capture `replacement`.
template <class Original, class Replacement>
auto substitute_in_graph(Original original, Replacement replacement) {
  return [original = std::make_shared<Original>(std::move(original)),
          replacement = std::make_shared<Replacement>(std::move(replacement))]<class... Args>(
             const Args&... args) {
    static_assert(std::is_same_v<std::invoke_result_t<Original&, const Args&...>,
                                 std::invoke_result_t<Replacement&, const Args&...>>,
                  "a replacement must have the signature of the original");
    return is_compiling() ? std::invoke(*replacement, args...) : std::invoke(*original, args...);
  };
}

/// The same tensor, for which compiled functions fix the size of `dim`, or of every axis.
GRADFUSE_API Tensor mark_static(const Operand& x, std::optional<int64_t> dim = {});

struct SizeBounds {
  std::optional<int64_t> min = {};
  std::optional<int64_t> max = {};
};

/// The same tensor, for which they make that size symbolic from the start. Such a capture serves
/// only sizes within the bounds.
GRADFUSE_API Tensor mark_dynamic(const Operand& x, std::optional<int64_t> dim = {},
                                 const SizeBounds& bounds = {});

}  // namespace compiler
}  // namespace gradfuse
