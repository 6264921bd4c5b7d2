#include "binder.h"
#include "results.h"

namespace gradfuse::python {
namespace {

template <auto Reduce>
Tensor with_dtype(In x, const Axes& dim, bool keepdim, std::optional<DType> dtype) {
  return Reduce(x, dim, {keepdim, dtype});
}

template <auto Reduce, class Dims>
Tensor with_keepdim(In x, const Dims& dim, bool keepdim) {
  return Reduce(x, dim, {keepdim});
}

template <auto Reduce>
Tensor with_correction(In x, const Axes& dim, RealIn correction, bool keepdim) {
  return Reduce(x, dim, {keepdim, correction});
}

template <auto Scan>
Tensor cumulative(In x, int64_t dim, std::optional<DType> dtype) {
  return Scan(x, dim, {dtype});
}

/// A result is always stable and sorted, which satisfies either value of those options.
void bind_sorting(const Binder& def) {
  const auto dim = "dim"_a = -1;
  const auto descending = "descending"_a = false;
  const auto stable = "stable"_a = true;
  def(
      "sort", [](In x, int64_t axis, bool down, bool) { return sort(x, axis, {down}); },
      "The elements in order along an axis, and where each one was.", dim, descending, stable);
  def(
      "argsort", [](In x, int64_t axis, bool down, bool) { return argsort(x, axis, {down}); },
      "The indices that sort an axis.", dim, descending, stable);
  def(
      "topk",
      [](In x, const Dim& k, int64_t axis, bool largest, bool) {
        return topk(x, k, axis, {largest});
      },
      "The k largest or smallest elements along an axis, in order.", "k"_a, dim, "largest"_a = true,
      "sorted"_a = true);
}

}  // namespace

void bind_reductions(const Binder& def) {
  const auto dim = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  const auto dtype = "dtype"_a = nb::none();
  using OneAxis = std::optional<int64_t>;
  def("sum", with_dtype<sum>, "The sum over some axes, or over all.", dim, keepdim, nb::kw_only(),
      dtype);
  def("mean", with_dtype<mean>, "The mean over some axes, or over all.", dim, keepdim,
      nb::kw_only(), dtype);
  def("amax", with_keepdim<amax, Axes>, "The largest element. Ties share the gradient.", dim,
      keepdim);
  def("amin", with_keepdim<amin, Axes>, "The smallest element. Ties share the gradient.", dim,
      keepdim);
  def("argmax", with_keepdim<argmax, OneAxis>, "The first index of the largest element.", dim,
      keepdim);
  def("argmin", with_keepdim<argmin, OneAxis>, "The first index of the smallest element.", dim,
      keepdim);
  const auto correction = "correction"_a = 1;
  def("var", with_correction<var>, "The variance.", dim, nb::kw_only(), correction, keepdim);
  def("std", with_correction<std>, "The standard deviation.", dim, nb::kw_only(), correction,
      keepdim);
  def("logsumexp", with_keepdim<logsumexp, Axes>, "log(sum(exp(x))), without its overflow.", dim,
      keepdim);
  def("any", with_keepdim<any, Axes>, "Whether any element is non-zero.", dim, keepdim);
  def("all", with_keepdim<all, Axes>, "Whether all elements are non-zero.", dim, keepdim);
  def("softmax", softmax, "exp(x), scaled to sum to 1 along an axis.", "dim"_a);
  def("log_softmax", log_softmax, "The logarithm of softmax, without its underflow.", "dim"_a);
  def(
      "prod",
      [](In x, OneAxis axis, bool keep, std::optional<DType> type) {
        return prod(x, axis, {keep, type});
      },
      "The product along an axis, or of all elements.", dim, keepdim, nb::kw_only(), dtype);
  def("cumsum", cumulative<cumsum>, "The running sum along an axis.", "dim"_a, nb::kw_only(),
      dtype);
  def("cumprod", cumulative<cumprod>, "The running product along an axis.", "dim"_a, nb::kw_only(),
      dtype);
  bind_sorting(def);
}

}  // namespace gradfuse::python
