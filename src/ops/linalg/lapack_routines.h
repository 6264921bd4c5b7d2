#pragma once

#include <complex>
#include <cstddef>

/// LAPACK's routines for each type of element. A real one has no `rwork`, and gives eigenvalues as
/// two arrays.
namespace gradfuse::detail::lapack {

template <class T>
using RealOf = decltype(std::abs(T()));

// Fortran passes everything by address, and then the length of each string.
#define GRADFUSE_ROUTINE(name, single, twice, complex_single, complex_twice)              \
  extern "C" void single(...), twice(...), complex_single(...), complex_twice(...);       \
  template <class T>                                                                      \
  void name(auto... arguments) {                                                          \
    using Function = void (*)(decltype(arguments)...);                                    \
    void (*const chosen)(...) = std::same_as<T, float>                 ? (single)         \
                                : std::same_as<T, double>              ? (twice)          \
                                : std::same_as<T, std::complex<float>> ? (complex_single) \
                                                                       : (complex_twice); \
    reinterpret_cast<Function>(reinterpret_cast<void (*)()>(chosen))(arguments...);       \
  }

// NOLINTBEGIN(readability-identifier-naming)
GRADFUSE_ROUTINE(heevd, ssyevd_, dsyevd_, cheevd_, zheevd_)
GRADFUSE_ROUTINE(geev, sgeev_, dgeev_, cgeev_, zgeev_)
GRADFUSE_ROUTINE(gesdd, sgesdd_, dgesdd_, cgesdd_, zgesdd_)
GRADFUSE_ROUTINE(geqrf, sgeqrf_, dgeqrf_, cgeqrf_, zgeqrf_)
GRADFUSE_ROUTINE(ungqr, sorgqr_, dorgqr_, cungqr_, zungqr_)
GRADFUSE_ROUTINE(getrf, sgetrf_, dgetrf_, cgetrf_, zgetrf_)
// NOLINTEND(readability-identifier-naming)
#undef GRADFUSE_ROUTINE

}  // namespace gradfuse::detail::lapack
