#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "core/diagnostics.h"
#include "exchange.h"
#include "ops/catalog/catalog.h"

/// What the bindings of operations share.
namespace gradfuse::python {

using In = const Operand&;
using Binary = Tensor (*)(In, In);

using Optional = const std::optional<AnyOperand>&;
using RealIn = const StoredOperand&;
using OptionalReal = const std::optional<RealOption>&;

inline std::optional<StoredOperand> stored(OptionalReal given) {
  return given ? std::optional(given->operator StoredOperand()) : std::nullopt;
}

/// The default of an option, as Python's signature shows it.
inline double default_of(const StoredOperand& option) { return option; }

/// An operation's sentence in the catalog. Those of submodules are bound with a leading underscore.
inline const char* doc_of(std::string_view name) {
  return detail::catalog_row(name.substr(name.starts_with('_') ? 1 : 0)).doc;
}

/// Binds an operation by hand: as a function, or as that and a method of its first argument.
struct Binder {
  nb::module_& module;
  TensorClasses& classes;

  void function(const char* name, auto operation, const auto&... rest) const {
    module.def(name, bound(+operation), rest..., doc_of(name));
  }

  void operator()(const char* name, auto operation, const auto&... rest) const {
    function(name, operation, "input"_a, rest...);
    classes.def(name, bound(+operation), rest..., doc_of(name));
  }

  void symbol(const std::string& name, Binary operation, bool reflects = true) const {
    const auto def = [&](const std::string& method, auto function) {
      classes.def(method.c_str(), function, nb::is_operator());
      classes.def(method.c_str(), with_array(function), nb::is_operator());
    };
    def("__" + name + "__", bound(operation));
    if (!reflects) return;
    def("__r" + name + "__",
        [=](const AnyOperand& b, const AnyOperand& a) { return bound(operation)(a, b); });
  }
};

inline Tensor or_undefined(Optional x) { return x ? Operand(*x).tensor() : Tensor(); }

inline std::vector<Tensor> to_tensors(const std::vector<AnyOperand>& operands) {
  std::vector<Tensor> tensors;
  for (const AnyOperand& operand : operands) tensors.push_back(Operand(operand).tensor());
  return tensors;
}

/// Tensors that are given one by one, or as one list.
inline std::vector<AnyOperand> operands_in(const nb::args& given) {
  std::vector<AnyOperand> operands;
  const bool is_list =
      given.size() == 1 && (PyList_Check(given[0].ptr()) || PyTuple_Check(given[0].ptr()));
  if (!nb::try_cast(is_list ? given[0] : nb::handle(given), operands)) throw nb::next_overload();
  return operands;
}

/// The position of an option's string among the `names` that it may have.
inline size_t position_of_name(const char* operation, std::string_view option,
                               const std::string& given, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, given);
  if (found != names.end()) return static_cast<size_t>(found - names.begin());
  std::string known;
  for (const std::string_view name : names)
    known += fmt::format("{}\"{}\"", known.empty() ? "" : ", ", name);
  detail::fail("{}: {} must be one of {}, but got \"{}\"", operation, option, known, given);
}

template <class Enum>
Enum named(const char* operation, std::string_view option, const std::string& given) {
  return static_cast<Enum>(position_of_name(operation, option, given, detail::names_of(Enum())));
}

void bind_catalog(const Binder& def);
void bind_operators(const Binder& def);

/// The other ways in which PyTorch spells an operation, and its keywords that C++ does without.
void bind_spellings(const Binder& def);
// These bind the operations that the catalog leaves to be bound by hand.
void bind_factories(const Binder& def);
void bind_sorting(const Binder& def);
void bind_searching(const Binder& def);
void bind_pools(const Binder& def);
void bind_shapes(const Binder& def);
void bind_indexing(const Binder& def);
void bind_linear(const Binder& def);
void bind_windows(const Binder& def);
void bind_layers(const Binder& def);

}  // namespace gradfuse::python
