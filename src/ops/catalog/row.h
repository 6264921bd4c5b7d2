#pragma once

#include <gradfuse/trace.h>

#include <optional>
#include <string_view>
#include <vector>

#include "ops/catalog/options.h"

namespace gradfuse::detail::catalog {

/// A parameter of an operation, other than its options.
struct Parameter {
  /// What Python and traces call it.
  const char* name;
  /// Its default. `Shape()` is Python's `None` for a list of axes, which must have that default
  /// unless the binding is written by hand. An optional parameter defaults to none by itself.
  std::optional<OpAttribute> fallback = {};
};

using Parameters = std::vector<Parameter>;

/// How Python offers an operation.
enum class Form : uint8_t {
  Method,  // As a function, and as a method of its first argument.
  Function,
  InModule,  // As a function of `gradfuse.linalg`, `fft` or `special`, which gives it its public
             // name.
  ByHand,    // Its signature is not that of C++, so `python/src/ops` has a binding for it.
};

inline constexpr size_t all_positional = SIZE_MAX;

/// One operation. In Python, the fields of its options follow its parameters, under their own names
/// and with their defaults. All but the first `Positional` arguments must be given by keyword.
template <Form Offered, size_t Positional, class Result, class... Args>
struct Row {
  static constexpr Form form = Offered;
  static constexpr size_t positional = Positional;

  /// Overloads differ after a dot, as `median.all` does. Python drops that part.
  const char* name;
  Result (*function)(Args...);
  /// One sentence, for Python's help and for the list of operations.
  const char* doc;
  /// A row may omit the first parameter, which is then called `input`.
  Parameters parameters;
};

template <size_t Positional = all_positional, class Result, class... Args>
Row<Form::Method, Positional, Result, Args...> method(const char* name,
                                                      Result (*operation)(Args...), const char* doc,
                                                      Parameters parameters = {}) {
  return {name, operation, doc, std::move(parameters)};
}

template <size_t Positional = all_positional, class Result, class... Args>
Row<Form::Function, Positional, Result, Args...> function(const char* name,
                                                          Result (*operation)(Args...),
                                                          const char* doc,
                                                          Parameters parameters = {}) {
  return {name, operation, doc, std::move(parameters)};
}

template <size_t Positional = all_positional, class Result, class... Args>
Row<Form::InModule, Positional, Result, Args...> in_module(const char* name,
                                                           Result (*operation)(Args...),
                                                           const char* doc,
                                                           Parameters parameters = {}) {
  return {name, operation, doc, std::move(parameters)};
}

template <size_t Positional = all_positional, class Result, class... Args>
Row<Form::ByHand, Positional, Result, Args...> by_hand(const char* name,
                                                       Result (*operation)(Args...),
                                                       const char* doc,
                                                       Parameters parameters = {}) {
  return {name, operation, doc, std::move(parameters)};
}

/// Whether an argument of C++ has an entry among a row's parameters.
template <class T>
concept Listed = !OperationOptions<std::decay_t<T>> && !std::same_as<std::decay_t<T>, Location>;

template <Form Offered, size_t Positional, class Result, class... Args>
Parameters all_parameters(const Row<Offered, Positional, Result, Args...>& row) {
  constexpr size_t count = (size_t{Listed<Args>} + ...);
  Parameters all = row.parameters;
  if (all.size() < count) all.insert(all.begin(), {"input"});
  if (all.size() != count)
    fail("internal error: the catalog must name each parameter of {}", row.name);
  return all;
}

}  // namespace gradfuse::detail::catalog
