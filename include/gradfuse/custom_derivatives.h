#pragma once

#include <gradfuse/detail/named_tree.h>
#include <gradfuse/detail/wrapper.h>

/// Functions whose derivatives are computed in another way. They run once a call, on tracers.
namespace gradfuse {

namespace detail {

/// It takes the arguments, and their tangents or the result's cotangent.
using CustomRule = FunctionRef<NamedTree(const tree::Flat&, const tree::Flat&)>;

GRADFUSE_API tree::Flat run_checkpoint(FunctionRef<NamedTree()> function, Location where);
GRADFUSE_API tree::Flat run_custom_jvp(const NamedTree& arguments, TreeFunction function,
                                       CustomRule rule, Location where);
GRADFUSE_API tree::Flat run_custom_vjp(const NamedTree& arguments, TreeFunction function,
                                       CustomRule rule, Location where);

/// The only argument itself, or else their tuple.
template <class... Args>
NamedTree named_primals(const Args&... args) {
  if constexpr (sizeof...(Args) == 1) {
    return named_tree(stored(args)...);
  } else {
    return named_arguments(args...);
  }
}

}  // namespace detail

/// A function like `fn` whose backward pass computes it again, and so keeps only its inputs.
template <class Fn>
auto checkpoint(Fn fn, detail::Location where = detail::Location::current()) {
  const auto call = [where]<class... Args>(const std::shared_ptr<Fn>& fn, const Args&... args) {
    const auto function = [&] { return detail::named_tree(detail::result_of(*fn, args...)); };
    return detail::rebuilt<detail::ResultOf<Fn, const Args...>>(
        detail::run_checkpoint(function, where));
  };
  return detail::Wrapper(std::move(fn), call, "checkpoint");
}

/// A function like `fn` whose derivative is `rule(arguments..., tangents...)`. That returns a pair
/// of the result and its tangent.
template <class Fn, class Rule>
auto custom_jvp(Fn fn, Rule rule, detail::Location where = detail::Location::current()) {
  auto call = [=]<class... Args>(const std::shared_ptr<Fn>& fn, const Args&... args) {
    using Inputs = std::tuple<detail::Passed<Args>...>;
    const auto tangent = [&](const tree::Flat& primals, const tree::Flat& tangents) {
      return detail::named_tree(
          std::get<1>(std::apply(rule, std::tuple_cat(detail::rebuilt<Inputs>(primals),
                                                      detail::rebuilt<Inputs>(tangents)))));
    };
    return detail::rebuilt<detail::ResultOf<const Fn, detail::Passed<Args>...>>(
        detail::run_custom_jvp(detail::named_primals(args...),
                               detail::on_trees<detail::Passed<Args>...>(std::as_const(*fn)),
                               tangent, where));
  };
  return detail::Wrapper(std::move(fn), std::move(call));
}

/// A function like `fn` whose gradient is `backward(residuals, cotangent)`: a tree like the only
/// argument, or a tuple like all. `forward(arguments...)` returns a pair of the result and the
/// residuals.
template <class Fn, class Forward, class Backward>
auto custom_vjp(Fn fn, Forward forward, Backward backward,
                detail::Location where = detail::Location::current()) {
  auto call = [=]<class... Args>(const std::shared_ptr<Fn>& fn, const Args&... args) {
    using Result = detail::ResultOf<const Fn, detail::Passed<Args>...>;
    const auto gradient = [&](const tree::Flat& primals, const tree::Flat& cotangent) {
      const auto both =
          std::apply(forward, detail::rebuilt<std::tuple<detail::Passed<Args>...>>(primals));
      return detail::named_tree(
          std::invoke(backward, std::get<1>(both), detail::rebuilt<Result>(cotangent)));
    };
    return detail::rebuilt<Result>(detail::run_custom_vjp(
        detail::named_primals(args...),
        detail::on_trees<detail::Passed<Args>...>(std::as_const(*fn)), gradient, where));
  };
  return detail::Wrapper(std::move(fn), std::move(call));
}

}  // namespace gradfuse
