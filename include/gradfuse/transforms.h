#pragma once

#include <gradfuse/tree.h>

#include <functional>
#include <memory>
#include <tuple>
#include <utility>

namespace gradfuse {

namespace detail {

struct ValueAndGradient {
  Tensor value;
  tree::Flat gradient;
};

/// Runs `body` on fresh copies of `inputs`, and differentiates its scalar result.
GRADFUSE_API ValueAndGradient differentiate(WriteTrees inputs,
                                            FunctionRef<Tensor(const tree::Flat&)> body,
                                            Location where);

/// The argument at `Position`: its replacement if it is among `Chosen`, or else itself.
template <size_t Position, size_t... Chosen>
decltype(auto) pick_argument(auto& arguments, auto& replacements) {
  constexpr size_t slot = [] {
    size_t before = 0;
    static_cast<void>(((Chosen != Position && ++before) && ...));
    return before;
  }();
  static_assert(((Chosen == Position) + ...) <= 1, "an argument is chosen twice");
  if constexpr (slot < sizeof...(Chosen)) {
    return std::get<slot>(replacements);
  } else {
    return std::get<Position>(arguments);
  }
}

template <size_t... Chosen, class Fn, class... Args>
auto value_and_gradient(Fn& fn, Location where, Args&... args) {
  static_assert(((Chosen < sizeof...(Args)) && ...), "no such argument to differentiate");
  using Inputs = std::tuple<Stored<std::tuple_element_t<Chosen, std::tuple<Args...>>>...>;
  static_assert((!std::is_arithmetic_v<std::tuple_element_t<Chosen, std::tuple<Args...>>> && ...),
                "a plain number has no gradient: pass gradfuse::tensor(number)");
  const auto arguments = std::tie(args...);
  const auto write = [&](TreeWriter& writer) {
    (write_child(writer, Chosen, std::get<Chosen>(arguments)), ...);
  };
  const auto body = [&](const tree::Flat& flat) -> Tensor {
    auto inputs = tree::unflatten<Inputs>(flat.structure, flat.leaves);
    return [&]<size_t... I>(std::index_sequence<I...>) {
      return std::invoke(fn, pick_argument<I, Chosen...>(arguments, inputs)...);
    }(std::index_sequence_for<Args...>());
  };
  auto [value, flat] = differentiate(write, body, where);
  auto gradients = tree::unflatten<tree::Values<Inputs>>(flat.structure, flat.leaves);
  if constexpr (sizeof...(Chosen) == 1) {
    return std::pair(std::move(value), std::get<0>(std::move(gradients)));
  } else {
    return std::pair(std::move(value), std::move(gradients));
  }
}

}  // namespace detail

/// A function that returns the pair of `fn`'s scalar result and its gradient.
///
/// The gradient is a tree shaped like the first argument. `value_and_grad<0, 2>(fn)` chooses other
/// arguments, and gives a tuple if there are several.
template <size_t First = 0, size_t... Rest, class Fn>
auto value_and_grad(Fn fn, detail::Location where = detail::Location::current()) {
  return [fn = std::make_shared<Fn>(std::move(fn)), where](auto&&... args) {
    return detail::value_and_gradient<First, Rest...>(*fn, where, args...);
  };
}

/// Like `value_and_grad`, but the function returns the gradient alone.
template <size_t First = 0, size_t... Rest, class Fn>
auto grad(Fn fn, detail::Location where = detail::Location::current()) {
  return [both = value_and_grad<First, Rest...>(std::move(fn), where)](auto&&... args) {
    return both(args...).second;
  };
}

}  // namespace gradfuse
