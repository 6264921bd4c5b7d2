#pragma once

#include "bindings.h"

/// Results of two tensors become the named tuples of `gradfuse._results`.
namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): these are nanobind's names.

template <class Result>
struct named_pair_caster {
  using Value = Result;

  static handle from_cpp(const Result& result, rv_policy, cleanup_list*) {
    const auto& [first, second] = result;
    const std::string_view path = make_caster<Result>::Name.text;
    return module_::import_("gradfuse._results")
        .attr(&path[path.rfind('.') + 1])(first, second)
        .release();
  }
};

template <>
struct type_caster<gradfuse::Sorted> : named_pair_caster<gradfuse::Sorted> {
  static constexpr auto Name = const_name("gradfuse._results.Sorted");
};

template <>
struct type_caster<gradfuse::linalg::CholeskyResult>
    : named_pair_caster<gradfuse::linalg::CholeskyResult> {
  static constexpr auto Name = const_name("gradfuse._results.CholeskyResult");
};

template <>
struct type_caster<gradfuse::linalg::LogDeterminant>
    : named_pair_caster<gradfuse::linalg::LogDeterminant> {
  static constexpr auto Name = const_name("gradfuse._results.LogDeterminant");
};

// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
