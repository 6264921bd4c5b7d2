// LAPACK has no threads here. The linker sends its calls of the costly BLAS routines to this file,
// which cuts each into pieces for the pool. The pieces follow from the sizes alone, so the number
// of threads never changes a result.

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "core/support/thread_pool.h"
#include "platform/mutex.h"

namespace gradfuse::detail::lapack {
namespace {

template <class T>
using Gemm = void(const char*, const char*, const int*, const int*, const int*, const T*, const T*,
                  const int*, const T*, const int*, const T*, T*, const int*);
template <class T>
using Gemv = void(const char*, const int*, const int*, const T*, const T*, const int*, const T*,
                  const int*, const T*, T*, const int*);
template <class T>
using Symv = void(const char*, const int*, const T*, const T*, const int*, const T*, const int*,
                  const T*, T*, const int*);
template <class T>
using Syr2k = void(const char*, const char*, const int*, const int*, const T*, const T*, const int*,
                   const T*, const int*, const T*, T*, const int*);

template <class T>
struct Blas {
  Gemm<T>* gemm;
  Gemv<T>* gemv;
  Symv<T>* symv;
  Syr2k<T>* syr2k;
};

bool is_plain(const char* transposes) { return *transposes == 'N' || *transposes == 'n'; }
bool is_lower(const char* triangle) { return *triangle == 'L' || *triangle == 'l'; }

template <class T>
T* element(T* matrix, int row, int column, const int* stride) {
  return matrix + row + static_cast<ptrdiff_t>(column) * *stride;
}

/// A piece needs some microseconds of work to be worth handing to another thread, and enough rows
/// or columns to pay for packing the other operand again.
int count_pieces(int length, double elements) {
  constexpr int shortest = 96, most = 16;
  constexpr double least_elements = 16384;
  const double count =
      std::min({elements / least_elements, static_cast<double>(length) / shortest, double{most}});
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(count, 1.0))));
}

/// Calls `work(piece, first, count)` for ranges of `length`. Those of a lower triangle's columns
/// have equal areas.
void in_pieces(int pieces, int length, bool is_triangle, const auto& work) {
  if (pieces == 1) return work(0, 0, length);
  const auto border = [&](int64_t piece) {
    const double share = static_cast<double>(piece) / pieces;
    return piece == pieces
               ? length
               : static_cast<int>((is_triangle ? 1 - std::sqrt(1 - share) : share) * length) / 8 *
                     8;
  };
  parallel_for(pieces, thread_count(), [&](int64_t begin, int64_t end, int) {
    for (int64_t piece = begin; piece < end; ++piece)
      work(static_cast<int>(piece), border(piece), border(piece + 1) - border(piece));
  });
}

template <class T>
void gemm(const Blas<T>& blas, const char* turns_a, const char* turns_b, const int* m, const int* n,
          const int* k, const T* alpha, const T* a, const int* lda, const T* b, const int* ldb,
          const T* beta, T* c, const int* ldc) {
  const int length = std::max(*m, *n);
  // A product does about 16 multiplications in the time that reading an element takes.
  in_pieces(count_pieces(length, 1.0 * *m * *n * *k / 16), length, false,
            [&](int, int first, int count) {
              if (*m > *n)
                blas.gemm(turns_a, turns_b, &count, n, k, alpha,
                          is_plain(turns_a) ? a + first : element(a, 0, first, lda), lda, b, ldb,
                          beta, c + first, ldc);
              else
                blas.gemm(turns_a, turns_b, m, &count, k, alpha, a, lda,
                          is_plain(turns_b) ? element(b, 0, first, ldb) : b + first, ldb, beta,
                          element(c, 0, first, ldc), ldc);
            });
}

template <class T>
void gemv(const Blas<T>& blas, const char* turns, const int* m, const int* n, const T* alpha,
          const T* a, const int* lda, const T* x, const int* incx, const T* beta, T* y,
          const int* incy) {
  const int length = is_plain(turns) ? *m : *n;
  in_pieces(*incy > 0 ? count_pieces(length, 1.0 * *m * *n) : 1, length, false,
            [&](int, int first, int count) {
              if (is_plain(turns))
                blas.gemv(turns, &count, n, alpha, a + first, lda, x, incx, beta,
                          element(y, 0, first, incy), incy);
              else
                blas.gemv(turns, m, &count, alpha, element(a, 0, first, lda), lda, x, incx, beta,
                          element(y, 0, first, incy), incy);
            });
}

/// Each piece takes some columns of the triangle, and has a sum of its own.
template <class T>
void symv(const Blas<T>& blas, const char* triangle, const int* n, const T* alpha, const T* a,
          const int* lda, const T* x, const int* incx, const T* beta, T* y, const int* incy) {
  const int pieces = is_lower(triangle) && *incx == 1 && *incy == 1 && *beta == 0
                         ? count_pieces(*n, 0.5 * *n * *n)
                         : 1;
  if (pieces == 1) return blas.symv(triangle, n, alpha, a, lda, x, incx, beta, y, incy);
  std::vector<T> sums(static_cast<size_t>(pieces) * static_cast<size_t>(*n));
  in_pieces(pieces, *n, true, [&](int piece, int first, int count) {
    // So few columns are still in the cache when they are read for the second time.
    constexpr int widest = 16;
    const T one = 1;
    T* sum = element(sums.data(), 0, piece, n);
    for (int j = first; j < first + count; j += widest) {
      const int width = std::min(widest, first + count - j), end = j + width, below = *n - end;
      blas.symv(triangle, &width, alpha, element(a, j, j, lda), lda, x + j, incx, &one, sum + j,
                incy);
      blas.gemv("N", &below, &width, alpha, element(a, end, j, lda), lda, x + j, incx, &one,
                sum + end, incy);
      blas.gemv("T", &below, &width, alpha, element(a, end, j, lda), lda, x + end, incx, &one,
                sum + j, incy);
    }
  });
  std::copy_n(sums.data(), *n, y);
  for (int piece = 1; piece < pieces; ++piece)
    std::transform(y, y + *n, element(sums.data(), 0, piece, n), y, std::plus());
}

template <class T>
void syr2k(const Blas<T>& blas, const char* triangle, const char* turns, const int* n, const int* k,
           const T* alpha, const T* a, const int* lda, const T* b, const int* ldb, const T* beta,
           T* c, const int* ldc) {
  const int pieces =
      is_lower(triangle) && is_plain(turns) ? count_pieces(*n, 1.0 * *n * *n * *k / 16) : 1;
  in_pieces(pieces, *n, true, [&](int, int first, int count) {
    const int end = first + count, below = *n - end;
    const T one = 1;
    blas.syr2k(triangle, turns, &count, k, alpha, a + first, lda, b + first, ldb, beta,
               element(c, first, first, ldc), ldc);
    if (below == 0) return;
    blas.gemm("N", "T", &below, &count, k, alpha, a + end, lda, b + first, ldb, beta,
              element(c, end, first, ldc), ldc);
    blas.gemm("N", "T", &below, &count, k, alpha, b + end, ldb, a + first, lda, &one,
              element(c, end, first, ldc), ldc);
  });
}

std::mutex buffers_mutex;

}  // namespace

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-*)

// OpenBLAS keeps one table of working buffers, which a build without threads does not lock.
extern "C" {
void* __real_blas_memory_alloc(int);
void __real_blas_memory_free(void*);
void* __wrap_blas_memory_alloc(int position) {
  const Lock lock(buffers_mutex);
  return __real_blas_memory_alloc(position);
}
void __wrap_blas_memory_free(void* buffer) {
  const Lock lock(buffers_mutex);
  __real_blas_memory_free(buffer);
}
}

#define GRADFUSE_SHARE_BLAS(letter, T)                                                           \
  extern "C" {                                                                                   \
  Gemm<T> __real_##letter##gemm_;                                                                \
  Gemv<T> __real_##letter##gemv_;                                                                \
  Symv<T> __real_##letter##symv_;                                                                \
  Syr2k<T> __real_##letter##syr2k_;                                                              \
  constexpr Blas<T> letter##_blas{__real_##letter##gemm_, __real_##letter##gemv_,                \
                                  __real_##letter##symv_, __real_##letter##syr2k_};              \
  void __wrap_##letter##gemm_(const char* p, const char* q, const int* m, const int* n,          \
                              const int* k, const T* alpha, const T* a, const int* lda,          \
                              const T* b, const int* ldb, const T* beta, T* c, const int* ldc) { \
    gemm(letter##_blas, p, q, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                     \
  }                                                                                              \
  void __wrap_##letter##gemv_(const char* p, const int* m, const int* n, const T* alpha,         \
                              const T* a, const int* lda, const T* x, const int* incx,           \
                              const T* beta, T* y, const int* incy) {                            \
    gemv(letter##_blas, p, m, n, alpha, a, lda, x, incx, beta, y, incy);                         \
  }                                                                                              \
  void __wrap_##letter##symv_(const char* p, const int* n, const T* alpha, const T* a,           \
                              const int* lda, const T* x, const int* incx, const T* beta, T* y,  \
                              const int* incy) {                                                 \
    symv(letter##_blas, p, n, alpha, a, lda, x, incx, beta, y, incy);                            \
  }                                                                                              \
  void __wrap_##letter##syr2k_(const char* p, const char* q, const int* n, const int* k,         \
                               const T* alpha, const T* a, const int* lda, const T* b,           \
                               const int* ldb, const T* beta, T* c, const int* ldc) {            \
    syr2k(letter##_blas, p, q, n, k, alpha, a, lda, b, ldb, beta, c, ldc);                       \
  }                                                                                              \
  }

GRADFUSE_SHARE_BLAS(s, float)
GRADFUSE_SHARE_BLAS(d, double)
#undef GRADFUSE_SHARE_BLAS
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses, readability-identifier-*)

}  // namespace gradfuse::detail::lapack
