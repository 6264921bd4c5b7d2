#pragma once

#include <gradfuse/detail/named_tree.h>

#include <optional>

/// Loops and branches that run as machine code. Their functions run once a call, on tracers. They
/// may close over tensors, read and assign variables, and draw random numbers.
namespace gradfuse {

struct ScanOptions {
  /// The number of steps, which is needed only if there are no slices.
  std::optional<Dim> length = {};
  /// Whether it goes from the last slice to the first.
  bool reverse = false;
  /// Whether reverse mode keeps only some of the carries, and computes the steps between them
  /// again. It then needs memory for about twice the square root of the steps.
  bool checkpoint = false;
};

struct WhileOptions {
  /// The loop ends after this many steps at the latest. A gradient needs such a bound only in
  /// `prepare` and in exports, whose memory is fixed.
  std::optional<Dim> max_steps = {};
};

namespace detail {

using ScanStep =
    FunctionRef<std::pair<NamedTree, NamedTree>(const tree::Flat& carry, const tree::Flat& slice)>;

GRADFUSE_API std::pair<tree::Flat, tree::Flat> run_scan(const NamedTree& init, const NamedTree& xs,
                                                        ScanStep step, const ScanOptions& options,
                                                        Location where);
GRADFUSE_API tree::Flat run_while_loop(FunctionRef<Tensor(const tree::Flat&)> condition,
                                       TreeFunction body, const NamedTree& init,
                                       const WhileOptions& options, Location where);
GRADFUSE_API tree::Flat run_cond(const Operand& predicate, TreeFunction if_true,
                                 TreeFunction if_false, const tree::Flat& operands);

template <class Fn, class... Args>
using Returned = std::remove_cvref_t<std::invoke_result_t<Fn&, Args&...>>;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// Whether one tree can be rebuilt as the other. Pairs, tuples and arrays are alike for that.
template <class A, class B>
consteval bool are_alike() {
  if constexpr (std::is_void_v<A> || std::is_void_v<B>) {
    return false;
  } else if constexpr (TupleLike<A> && TupleLike<B>) {
    if constexpr (std::tuple_size_v<A> != std::tuple_size_v<B>) {
      return false;
    } else {
      return []<size_t... I>(std::index_sequence<I...>) {
        return (are_alike<std::remove_cvref_t<std::tuple_element_t<I, A>>,
                          std::remove_cvref_t<std::tuple_element_t<I, B>>>() &&
                ...);
      }(std::make_index_sequence<std::tuple_size_v<A>>());
    }
  } else {
    return std::is_same_v<ValuesOf<A>, ValuesOf<B>>;
  }
}

template <class Fn, class State, class X>
concept ScanBody =
    std::invocable<Fn&, State&, X&> && std::tuple_size<Returned<Fn, State, X>>::value == 2 &&
    are_alike<std::remove_cvref_t<std::tuple_element_t<0, Returned<Fn, State, X>>>, State>();

template <class Fn, class State>
concept LoopCondition =
    std::invocable<Fn&, State> && std::convertible_to<std::invoke_result_t<Fn&, State>, Tensor>;

template <class Fn, class State>
concept LoopBody = std::invocable<Fn&, State&> && are_alike<Returned<Fn, State>, State>();

template <class True, class False, class... Operands>
concept Branches = std::invocable<True&, Operands&...> && std::invocable<False&, Operands&...> &&
                   are_alike<ResultOf<True, Operands...>, ResultOf<False, Operands...>>();

/// The result of a call that a `static_assert` has refused, so that no further errors follow.
template <class T>
T refused() {
  throw Error("this call does not compile");
}

}  // namespace detail

/// Applies `fn(carry, x)`, which returns a pair of the next carry and a `y`, to each slice of `xs`.
/// It gives the pair of the last carry and the stacked `y`s. Any of these trees may be an empty
/// tuple.
template <class Fn, class Carry, class Xs>
auto scan(Fn&& fn, const Carry& init, const Xs& xs, const ScanOptions& options = {},
          detail::Location where = detail::Location::current()) {
  using State = tree::Values<Carry>;
  constexpr bool fits = detail::ScanBody<Fn, State, tree::Values<Xs>>;
  static_assert(fits,
                "scan: the body must take (carry, x) and return std::pair(next carry, y), with a "
                "carry of the type of init");
  if constexpr (!fits) {
    return detail::refused<std::pair<State, Tensor>>();
  } else {
    using Ys = std::tuple_element_t<1, detail::ResultOf<Fn, State, tree::Values<Xs>>>;
    const auto step = [&](const tree::Flat& carry, const tree::Flat& slice) {
      auto state = detail::rebuilt<State>(carry);
      auto x = detail::rebuilt<tree::Values<Xs>>(slice);
      const auto [next, y] = std::invoke(fn, state, x);
      return std::pair(detail::named_tree(next), detail::named_tree(y));
    };
    const auto [last, ys] =
        detail::run_scan(detail::named_tree(init), detail::named_tree(xs), step, options, where);
    return std::pair(detail::rebuilt<State>(last), detail::rebuilt<Ys>(ys));
  }
}

/// Applies `body` to a carry for as long as `condition`, which returns a 0-d `bool_`, holds for it.
template <class Condition, class Body, class Carry>
tree::Values<Carry> while_loop(Condition&& condition, Body&& body, const Carry& init,
                               const WhileOptions& options = {},
                               detail::Location where = detail::Location::current()) {
  using State = tree::Values<Carry>;
  constexpr bool tests = detail::LoopCondition<Condition, State>;
  constexpr bool steps = detail::LoopBody<Body, State>;
  static_assert(tests, "while_loop: the condition must take the carry and return a tensor");
  static_assert(steps,
                "while_loop: the body must take the carry and return one of the type of init");
  if constexpr (!tests || !steps) {
    return detail::refused<State>();
  } else {
    const auto holds = [&](const tree::Flat& carry) -> Tensor {
      return std::invoke(condition, detail::rebuilt<State>(carry));
    };
    return detail::rebuilt<State>(detail::run_while_loop(holds, detail::on_trees<State>(body),
                                                         detail::named_tree(init), options, where));
  }
}

/// `if_true(operands...)` if the 0-d `predicate` holds, or else `if_false(operands...)`.
template <class True, class False, class... Operands>
auto cond(const Operand& predicate, True&& if_true, False&& if_false, const Operands&... operands) {
  constexpr bool fit = detail::Branches<True, False, detail::Passed<Operands>...>;
  static_assert(fit, "cond: both branches must take the operands and return the same type");
  if constexpr (!fit) {
    return detail::refused<Tensor>();
  } else {
    return detail::rebuilt<detail::ResultOf<True, detail::Passed<Operands>...>>(
        detail::run_cond(predicate, detail::on_trees<detail::Passed<Operands>...>(if_true),
                         detail::on_trees<detail::Passed<Operands>...>(if_false),
                         detail::named_arguments(operands...).flat));
  }
}

}  // namespace gradfuse
