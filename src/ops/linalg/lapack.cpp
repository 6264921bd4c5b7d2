#include "ops/linalg/lapack.h"

#include <climits>

#include "core/support/thread_pool.h"
#include "ops/linalg/lapack_routines.h"
#include "ops/linalg/matrices.h"
#include "runtime/capture/functions.h"

namespace gradfuse::detail {

namespace lapack {
namespace {

constexpr size_t one_letter = 1;

/// One matrix, in column-major order, and the memory for its results. Each method says whether it
/// succeeded.
template <class T>
struct Problem {
  using Real = RealOf<T>;
  static constexpr bool has_parts = !std::same_as<T, Real>;

  int rows, columns;
  std::vector<T> a;
  std::span<std::byte* const> results;
  int info = 0;

  int rank() const { return std::min(rows, columns); }
  static size_t area(int first, int second) {
    return static_cast<size_t>(first) * static_cast<size_t>(second);
  }
  template <class Element = T>
  Element* result(size_t position) const {
    return reinterpret_cast<Element*>(results[position]);
  }

  /// Asks `call(work, length)` for the workspace that it wants, and then gives it that.
  bool with_workspace(const auto& call) {
    T wanted{};
    int length = -1;
    call(&wanted, &length);
    // A `float` may have rounded the length down.
    length = static_cast<int>(std::real(wanted) * (1 + 0x1p-20)) + 1;
    call(std::make_unique_for_overwrite<T[]>(static_cast<size_t>(length)).get(), &length);
    return info == 0;
  }

  bool eigh() {
    const bool has_vectors = results.size() > 1;
    const char* job = has_vectors ? "V" : "N";
    T* matrix = has_vectors ? std::ranges::copy(a, result(1)).out - a.size() : a.data();
    int integer_count = 3 + 5 * rows,
        real_count = !has_parts ? 1 : 1 + 5 * rows + (has_vectors ? 2 * rows * rows : 0);
    std::vector<int> integers(static_cast<size_t>(integer_count));
    std::vector<Real> reals(static_cast<size_t>(real_count));
    return with_workspace([&](T* work, int* length) {
      const auto call = [&](auto... rwork) {
        heevd<T>(job, "L", &rows, matrix, &rows, result<Real>(0), work, length, rwork...,
                 integers.data(), &integer_count, &info, one_letter, one_letter);
      };
      has_parts ? call(reals.data(), &real_count) : call();
    });
  }

  bool eig() {
    using Complex = std::complex<Real>;
    const size_t n = area(rows, 1);
    std::vector<Real> parts(2 * n), packed(has_parts ? 0 : n * n);
    const bool succeeded = with_workspace([&](T* work, int* length) {
      const auto call = [&](auto... rest) {
        geev<T>("N", "V", &rows, a.data(), &rows, rest..., &info, one_letter, one_letter);
      };
      T* left = nullptr;
      has_parts
          ? call(result(0), left, &rows, result(1), &rows, work, length, parts.data())
          : call(parts.data(), parts.data() + n, left, &rows, packed.data(), &rows, work, length);
    });
    if (has_parts || !succeeded) return succeeded;
    // A conjugate pair of vectors comes as the real part and then the imaginary part of the first.
    for (size_t j = 0; j < n; ++j) {
      const Real height = parts[n + j];
      result<Complex>(0)[j] = {parts[j], height};
      const Real* column = packed.data() + (height < 0 ? j - 1 : j) * n;
      for (size_t i = 0; i < n; ++i)
        result<Complex>(1)[j * n + i] = {column[i], height == 0  ? 0
                                                    : height > 0 ? column[n + i]
                                                                 : -column[n + i]};
    }
    return true;
  }

  bool svd(bool is_full) {
    const bool has_vectors = results.size() > 1;
    int right_rows = is_full ? columns : rank();
    std::vector<int> integers(area(8, rank()));
    std::vector<Real> reals(
        !has_parts ? 0
                   : area(rank(), has_vectors ? 5 * rank() + 2 * std::max(rows, columns) + 7 : 7));
    return with_workspace([&](T* work, int* length) {
      const auto call = [&](auto... rwork) {
        gesdd<T>(!has_vectors ? "N"
                 : is_full    ? "A"
                              : "S",
                 &rows, &columns, a.data(), &rows, result<Real>(has_vectors ? 1 : 0), result(0),
                 &rows, result(results.size() - 1), &right_rows, work, length, rwork...,
                 integers.data(), &info, one_letter);
      };
      has_parts ? call(reals.data()) : call();
    });
  }

  bool qr(bool is_full) {
    int mirrors = rank(), count = is_full ? rows : rank();
    std::vector<T> weights(area(mirrors, 1));
    with_workspace([&](T* work, int* length) {
      geqrf<T>(&rows, &columns, a.data(), &rows, weights.data(), work, length, &info);
    });
    for (int j = 0; j < columns; ++j) {
      T* column = result(1) + area(j, count);
      std::fill(std::copy_n(a.data() + area(j, rows), std::min(j + 1, count), column),
                column + count, T());
    }
    std::copy_n(a.data(), area(rows, mirrors), result(0));
    return with_workspace([&](T* work, int* length) {
      ungqr<T>(&rows, &count, &mirrors, result(0), &rows, weights.data(), work, length, &info);
    });
  }

  /// A singular matrix has factors too.
  bool lu() {
    std::vector<int> pivots(area(rank(), 1));
    std::ranges::copy(a, result(0));
    getrf<T>(&rows, &columns, result(0), &rows, pivots.data(), &info);
    std::ranges::transform(pivots, result<int64_t>(1), [](int row) { return row - 1; });
    return true;
  }

  bool solve(Routine routine, bool is_full) {
    // Some routines would not end, and others would print a complaint.
    if (!std::ranges::all_of(
            a, [](T x) { return std::isfinite(std::real(x)) && std::isfinite(std::imag(x)); }))
      return false;
    switch (routine) {
      case Routine::Eigh:
      case Routine::Eigvalsh: return eigh();
      case Routine::Eig: return eig();
      case Routine::Svd:
      case Routine::Svdvals: return svd(is_full);
      case Routine::Qr: return qr(is_full);
      case Routine::Lu: break;
    }
    return lu();
  }
};

/// Its input and its results are transposed, which makes them column-major.
class Decomposer final : public HostFunction {
 public:
  Decomposer(Routine routine, bool is_full)
      : routine_(routine),
        is_full_(is_full),
        name_(
            fmt::format("LAPACK's {}", std::array{"eigh", "eigvalsh", "eig", "svd", "svdvals", "qr",
                                                  "lu_factor"}[static_cast<size_t>(routine)])) {}

  const std::string& name() const override { return name_; }
  HostCalls host_calls() const override { return HostCalls::None; }

  Tensors run(Inputs inputs, std::span<const TensorType> types) const override {
    const Tensor a = as_contiguous(inputs[0]);
    // The workspace of a singular value decomposition must have a length that fits in an `int`.
    const auto rows = static_cast<double>(hint(a.size(-1))),
               columns = static_cast<double>(hint(a.size(-2)));
    if (8 * std::pow(std::min(rows, columns), 2) + 64 * std::max(rows, columns) > INT_MAX)
      fail<ShapeError>("{} counts in 32 bits, which is too few for {} by {} elements", name_, rows,
                       columns);
    Tensors results;
    for (const TensorType& type : types) results.push_back(allocate_tensor(type));
    const int64_t count = hint(product(batch_shape(a)));
    parallel_try(count, thread_count(),
                 [&](int64_t matrix, int) { run_one(a, results, matrix, count); });
    return results;
  }

 private:
  void run_one(const Tensor& a, const Tensors& results, int64_t matrix, int64_t count) const {
    const auto size = [&](const Tensor& x) {
      return bytes_in(x).size() / static_cast<size_t>(count);
    };
    const auto start = [&](const Tensor& x) {
      return elements_of(x).data + size(x) * static_cast<size_t>(matrix);
    };
    SmallVector<std::byte*, 3> places;
    for (const Tensor& result : results) places.push_back(start(result));
    const auto as = [&]<class T>(T) {
      const auto* first = reinterpret_cast<const T*>(start(a));
      return Problem<T>{static_cast<int>(hint(a.size(-1))),
                        static_cast<int>(hint(a.size(-2))),
                        {first, first + hint(a.size(-1) * a.size(-2))},
                        places}
          .solve(routine_, is_full_);
    };
    const DType dtype = a.dtype();
    if (dtype == float32     ? as(float())
        : dtype == float64   ? as(double())
        : dtype == complex64 ? as(std::complex<float>())
                             : as(std::complex<double>()))
      return;
    for (const Tensor& result : results) {
      const DType part = to_real(result.dtype());
      for (size_t offset = 0; offset < size(result); offset += itemsize(part))
        store_element(start(result) + offset, part, NAN);
    }
  }

  Routine routine_;
  bool is_full_;
  std::string name_;
};

std::vector<TensorType> result_types(Routine routine, const Tensor& a, bool is_tall, bool is_full) {
  const Dim rows = a.size(-2), columns = a.size(-1), rank = is_tall ? columns : rows;
  const Dim count = is_full ? rows : rank;
  const auto type = [&](DType dtype, const Shape& sizes) {
    return TensorType{dtype, with_axes(batch_shape(a), sizes)};
  };
  const DType own = a.dtype();
  switch (routine) {
    case Routine::Eigh: return {type(to_real(own), rank), type(own, {rows, rows})};
    case Routine::Eigvalsh:
    case Routine::Svdvals: return {type(to_real(own), rank)};
    case Routine::Eig: return {type(to_complex(own), rank), type(to_complex(own), {rows, rows})};
    case Routine::Svd:
      return {type(own, {count, rows}), type(to_real(own), rank),
              type(own, {columns, is_full ? columns : rank})};
    case Routine::Qr: return {type(own, {count, rows}), type(own, {columns, count})};
    case Routine::Lu: break;
  }
  return {type(own, {columns, rows}), type(int64, rank)};
}

}  // namespace
}  // namespace lapack

Tensors by_lapack(Routine routine, const Tensor& a, bool is_tall, bool is_full) {
  const std::vector<TensorType> types = lapack::result_types(routine, a, is_tall, is_full);
  Tensors results;
  if (is(a.size(-2), 0) || is(a.size(-1), 0)) {
    for (const TensorType& type : types) {
      const Tensor zeros = constant(type, false);
      results.push_back(type.rank() == a.shape().size() ? identity_like(zeros) : zeros);
    }
  } else {
    const Tensors inputs = {apply(Prim::Contiguous, {transposed(a)})};
    const auto write_key = [&](MemoKey& key) {
      key.add("LAPACK");
      key.add(static_cast<int64_t>(routine));
      key.add(int64_t{is_full});
    };
    results = call_control(write_key, inputs, [&] {
      return Control{.kind = Control::Kind::Opaque,
                     .bodies = {declaration(types_of(inputs), types)},
                     .host = std::make_shared<const lapack::Decomposer>(routine, is_full)};
    });
  }
  for (Tensor& result : results) {
    if (result.dim() == a.dim()) result = transposed(result);
  }
  return results;
}

}  // namespace gradfuse::detail
