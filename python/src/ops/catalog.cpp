#include <nanobind/stl/variant.h>

#include "ops/binder.h"
#include "ops/catalog/operations.h"
#include "ops/results.h"

namespace gradfuse::python {

// Binds each operation of the catalog whose signature in Python follows from that in C++.
namespace {

template <class... T>
struct Types {};

// What Python passes for a parameter or an option of the type `T`.
template <class T>
struct Passed {
  using Type = T;
};
template <>
struct Passed<Operand> {
  using Type = AnyOperand;
};
template <>
struct Passed<StoredOperand> {
  using Type = RealOption;
};
template <>
struct Passed<double> {
  using Type = PlainReal;
};
template <>
struct Passed<Device> {
  using Type = AnyDevice;
};
template <>
struct Passed<Tensor> {
  using Type = std::optional<AnyOperand>;
};
template <>
struct Passed<std::vector<Tensor>> {
  using Type = std::vector<AnyOperand>;
};
template <class T>
struct Passed<std::optional<T>> {
  using Type = std::optional<typename Passed<T>::Type>;
};
template <class T>
concept Mode = std::is_enum_v<T> && !std::same_as<T, DType>;
template <Mode T>
struct Passed<T> {
  using Type = std::string;
};

template <>
struct Passed<NormOrder> {
  using Type = std::variant<double, std::string>;
};

/// An option that is a list of sizes may also be `None`, which leaves it at its default.
template <class T>
using PassedOption =
    std::conditional_t<std::same_as<T, Shape>, std::optional<Shape>, typename Passed<T>::Type>;

/// An argument, for the error that a wrong name of a mode raises.
struct Role {
  const char* operation;
  std::string_view name;
};

template <class T>
decltype(auto) convert(const typename Passed<T>::Type& given, const Role& role) {
  if constexpr (std::same_as<T, typename Passed<T>::Type>)
    return given;
  else if constexpr (Mode<T>)
    return named<T>(role.operation, role.name, given);
  else if constexpr (std::same_as<T, NormOrder>)
    return given.index() == 0 ? T(std::get<0>(given))
                              : T(convert<MatrixNorm>(std::get<1>(given), role));
  else if constexpr (std::same_as<T, Tensor>)
    return or_undefined(given);
  else if constexpr (std::same_as<T, std::vector<Tensor>>)
    return to_tensors(given);
  else if constexpr (detail::is_optional<T>)
    return given ? T(convert<typename T::value_type>(*given, role)) : T();
  else
    return given.operator T();
}

template <class T>
void set_option(const Role& role, T& option, const PassedOption<T>& given) {
  if constexpr (std::same_as<T, Shape>)
    option = given.value_or(option);
  else
    option = convert<T>(given, role);
}

/// A default as Python's signature shows it.
template <class T>
nb::object shown(const T& value) {
  if constexpr (Mode<T>)
    return nb::cast(std::string(detail::names_of(value)[static_cast<size_t>(value)]));
  else if constexpr (std::same_as<T, NormOrder>)
    return std::visit([](auto order) { return shown(order); }, value);
  else if constexpr (std::same_as<T, StoredOperand>)
    return nb::cast(default_of(value));
  else if constexpr (std::same_as<T, Shape>)
    return value.empty() ? nb::none() : from_dim(value[0]);
  else if constexpr (std::is_arithmetic_v<T>)
    return nb::cast(value);
  else
    return nb::none();
}

struct Keyword {
  std::string name;
  /// Null if the argument is required.
  nb::object fallback;
};

template <class T>
Keyword keyword_for(const detail::catalog::Parameter& parameter) {
  if (parameter.fallback)
    return {parameter.name,
            std::visit([](const auto& value) { return shown(value); }, *parameter.fallback)};
  return {parameter.name, detail::is_optional<T> ? nb::none() : nb::object()};
}

template <class T>
auto annotation(const Keyword& keyword) {
  const nb::arg name(keyword.name.c_str());
  if constexpr (std::same_as<T, Axes>)
    return name = nb::none();
  else
    return nb::arg_v(name, nb::object(keyword.fallback));
}

/// Calls `define` with the annotations from number `First` on, and with a mark before the first
/// that takes only a keyword.
template <size_t First, size_t Positional, class... T>
void annotate(Types<T...>, std::span<const Keyword> keywords, const auto& define) {
  const auto from = [&]<size_t I, class Own>() {
    if constexpr (I < First)
      return std::tuple();
    else if constexpr (I == Positional)
      return std::tuple(nb::kw_only(), annotation<Own>(keywords[I]));
    else
      return std::tuple(annotation<Own>(keywords[I]));
  };
  [&]<size_t... I>(std::index_sequence<I...>) {
    std::apply(define, std::tuple_cat(from.template operator()<I, T>()...));
  }(std::index_sequence_for<T...>());
}

/// It stands for the options of an operation that has none.
struct NoOptions {};

/// A function's arguments are its listed parameters, and then perhaps options and a location.
template <class... Args>
struct Signature {
  using Options =
      std::tuple_element_t<0, decltype(std::tuple_cat(
                                  std::conditional_t<detail::OperationOptions<Args>,
                                                     std::tuple<Args>, std::tuple<>>()...,
                                  std::tuple<NoOptions>()))>;
  static constexpr size_t listed = (size_t{detail::catalog::Listed<Args>} + ...);
  static constexpr bool has_location = (std::same_as<Args, detail::Location> || ...);

  template <size_t... I>
  static Types<std::tuple_element_t<I, std::tuple<Args...>>...> first(std::index_sequence<I...>);
  using Listed = decltype(first(std::make_index_sequence<listed>()));
};

template <class Options>
auto tied_fields(Options& options) {
  if constexpr (std::same_as<Options, NoOptions>)
    return std::tuple();
  else
    return detail::fields_of(options);
}

template <class... Field>
Types<std::decay_t<Field>...> types_in(const std::tuple<Field...>&) {
  return {};
}

template <class Own, class Function, class... Listed, class... Field>
auto callable(const char* name, Function function, Types<Listed...>, Types<Field...>) {
  return [name, function](const typename Passed<Listed>::Type&... listed,
                          const PassedOption<Field>&... fields) {
    return released([&] {
      const auto call = [&](const auto&... rest) {
        if constexpr (Own::has_location)
          return function(convert<Listed>(listed, {name, "the mode"})..., rest..., nowhere);
        else
          return function(convert<Listed>(listed, {name, "the mode"})..., rest...);
      };
      if constexpr (sizeof...(Field) == 0) {
        return call();
      } else {
        typename Own::Options options{};
        std::string_view names = detail::field_names(options);
        std::apply(
            [&](Field&... own) {
              (set_option({name, detail::take_name(names)}, own, fields), ...);
            },
            detail::fields_of(options));
        return call(options);
      }
    });
  };
}

template <class Own, class Row, class... Listed, class... Field>
void bind_row(const Binder& def, const Row& row, Types<Listed...> listed, Types<Field...> fields) {
  const detail::catalog::Parameters parameters = all_parameters(row);
  auto next = parameters.begin();
  std::vector<Keyword> keywords = {keyword_for<Listed>(*next++)...};
  if constexpr (sizeof...(Field) > 0) {
    const typename Own::Options defaults{};
    detail::for_each_field(defaults, [&](std::string_view name, const auto& field) {
      keywords.push_back({std::string(name), shown(field)});
    });
  }
  const auto function = callable<Own>(row.name, row.function, listed, fields);
  const std::string_view own = row.name;
  const std::string name = (Row::form == detail::catalog::Form::InModule ? "_" : "") +
                           std::string(own.substr(0, own.find('.')));
  const Types<Listed..., Field...> all;
  annotate<0, Row::positional>(all, keywords, [&](const auto&... annotations) {
    def.module.def(name.c_str(), function, annotations..., row.doc);
  });
  if constexpr (Row::form == detail::catalog::Form::Method) {
    annotate<1, Row::positional>(all, keywords, [&](const auto&... annotations) {
      def.classes.def(name.c_str(), function, annotations..., row.doc);
    });
  }
}

template <detail::catalog::Form Offered, size_t Positional, class Result, class... Args>
void bind(const Binder& def,
          const detail::catalog::Row<Offered, Positional, Result, Args...>& row) {
  if constexpr (Offered != detail::catalog::Form::ByHand) {
    using Own = Signature<std::decay_t<Args>...>;
    typename Own::Options options{};
    bind_row<Own>(def, row, typename Own::Listed(), types_in(tied_fields(options)));
  }
}

}  // namespace

void bind_catalog(const Binder& def) {
  detail::catalog::list_operations([&](const auto& row) { python::bind(def, row); });
}

}  // namespace gradfuse::python
