#pragma once

#include "bindings.h"

/// Results of several tensors become the named tuples of `gradfuse._results`.
namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): these are nanobind's names.

template <class Result>
struct named_tuple_caster {
  using Value = Result;
  static handle from_cpp(const Result& result, rv_policy, cleanup_list*) {
    const std::string_view path = make_caster<Result>::Name.text;
    const object type = module_::import_("gradfuse._results").attr(&path[path.rfind('.') + 1]);
    return std::apply(type, result.gradfuse_fields()).release();
  }
};

#define GRADFUSE_NAMED_TUPLE(scope, Type)                                \
  template <>                                                            \
  struct type_caster<scope::Type> : named_tuple_caster<scope::Type> {    \
    static constexpr auto Name = const_name("gradfuse._results." #Type); \
  };

GRADFUSE_NAMED_TUPLE(gradfuse, Sorted)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, CholeskyResult)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, LogDeterminant)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, SolveResult)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, InverseResult)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, Eigenpairs)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, SingularTriples)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, QrFactors)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, LuFactors)
GRADFUSE_NAMED_TUPLE(gradfuse::linalg, LeastSquares)
GRADFUSE_NAMED_TUPLE(gradfuse, Unique)
#undef GRADFUSE_NAMED_TUPLE
// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
