#pragma once

#include <gradfuse/tree.h>

#include <functional>

namespace gradfuse::detail {

/// A tree, with the paths that messages need.
struct NamedTree {
  tree::Flat flat;
  TreeDescription description;
};

template <class Tree>
NamedTree named_tree(const Tree& value) {
  return {tree::flatten(value), describe_tree(value)};
}

/// The tuple of a function's arguments.
template <class... Args>
NamedTree named_arguments(const Args&... args) {
  NamedTree named;
  TreeWriter writer(named.flat, &named.description);
  write_arguments(writer, args...);
  return named;
}

/// What a transform passes to a function in place of an argument.
template <class T>
using Passed = ValuesOf<Stored<T>>;

template <class Tree>
Tree rebuilt(const tree::Flat& flat) {
  return tree::unflatten<Tree>(flat.structure, flat.leaves);
}

/// A user's function, as a transform runs it.
using TreeFunction = FunctionRef<NamedTree(const tree::Flat&)>;

/// What a function returns, or an empty tuple for nothing.
template <class Fn, class... Args>
auto result_of(Fn& fn, Args&... args) {
  if constexpr (std::is_void_v<std::invoke_result_t<Fn&, Args&...>>) {
    std::invoke(fn, args...);
    return std::tuple();
  } else {
    return std::invoke(fn, args...);
  }
}

template <class Fn, class... Args>
using ResultOf = ValuesOf<decltype(result_of(std::declval<Fn&>(), std::declval<Args&>()...))>;

/// `fn` as a `TreeFunction` of the tuple of its arguments.
template <class... Args, class Fn>
auto on_trees(Fn& fn) {
  return [&fn](const tree::Flat& flat) {
    auto arguments = rebuilt<std::tuple<Args...>>(flat);
    return named_tree(std::apply([&](auto&... each) { return result_of(fn, each...); }, arguments));
  };
}

}  // namespace gradfuse::detail
