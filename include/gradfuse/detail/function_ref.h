#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace gradfuse::detail {

template <class Signature>
class FunctionRef;

/// A borrowed callable, for callbacks that do not outlive the call that takes them.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <std::invocable<Args...> Callable>
    requires(!std::same_as<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)
      : callable_(std::addressof(callable)), invoke_([](const void* f, Args... args) -> Result {
          return (*static_cast<const Callable*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return invoke_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace gradfuse::detail
