#pragma once

#include <gradfuse/gradfuse.h>

#include <Eigen/Core>
#include <span>
#include <string>

// Conversions to and from Eigen's dense types. <gradfuse/gradfuse.h> does not include this header.
namespace gradfuse {

namespace detail {

template <class Dense>
using RowMajorCopy =
    Eigen::Matrix<typename Dense::Scalar, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

template <class Plain>
auto span_of_plain(Plain& plain) {
  static_assert(Plain::IsRowMajor || Plain::IsVectorAtCompileTime,
                "as_span needs a vector or an Eigen::RowMajor matrix, since tensors are row-major");
  return std::span(plain.data(), static_cast<size_t>(plain.size()));
}

}  // namespace detail

/// A copy of a matrix, an array or an expression. A type with one row or column gives one axis.
template <class Dense>
Tensor from_eigen(const Eigen::DenseBase<Dense>& dense,
                  detail::Location where = detail::Location::current()) {
  const detail::RowMajorCopy<Dense> rows = dense.derived().matrix();
  const Shape shape =
      Dense::IsVectorAtCompileTime ? Shape(rows.size()) : Shape{rows.rows(), rows.cols()};
  return detail::copy_in(rows.data(), dtype_of<typename Dense::Scalar>, shape, {}, where);
}

/// Copies a tensor of two axes, or one of one axis into a row or a column, and converts its
/// elements. A matrix or an array of dynamic size is resized. Anything else must have the tensor's
/// sizes.
template <class Target>
  requires std::derived_from<std::remove_cvref_t<Target>,
                             Eigen::DenseBase<std::remove_cvref_t<Target>>>
void copy_to(const Tensor& tensor, Target&& target,
             detail::Location where = detail::Location::current()) {
  using Dense = std::remove_cvref_t<Target>;
  constexpr bool resizes = std::derived_from<Dense, Eigen::PlainObjectBase<Dense>>;
  const bool is_row = resizes ? Dense::RowsAtCompileTime == 1 : target.rows() == 1;
  const int64_t rows =
      tensor.dim() == 0 || (tensor.dim() == 1 && is_row) ? 1 : tensor.size(0).specialize();
  const int64_t columns =
      tensor.dim() == 0 || (tensor.dim() == 1 && !is_row) ? 1 : tensor.size(-1).specialize();
  const auto takes = [](int64_t size, int64_t now, int fixed, int most) {
    return size == now ||
           (resizes && fixed == Eigen::Dynamic && (most == Eigen::Dynamic || size <= most));
  };
  if (tensor.dim() > 2 ||
      !takes(rows, target.rows(), Dense::RowsAtCompileTime, Dense::MaxRowsAtCompileTime) ||
      !takes(columns, target.cols(), Dense::ColsAtCompileTime, Dense::MaxColsAtCompileTime)) {
    throw ShapeError("copy_to: needs a tensor that fits " + std::to_string(target.rows()) +
                     " rows and " + std::to_string(target.cols()) + " columns, but got " +
                     to_string(tensor.shape()));
  }
  detail::RowMajorCopy<Dense> copy(rows, columns);
  detail::copy_elements(tensor, dtype_of<typename Dense::Scalar>, copy.data(), where);
  target = copy;
}

/// The elements of a vector or a row-major matrix, as a buffer for `Prepared::run`.
template <class Plain>
auto as_span(Eigen::PlainObjectBase<Plain>& plain) {
  return detail::span_of_plain(plain.derived());
}
template <class Plain>
auto as_span(const Eigen::PlainObjectBase<Plain>& plain) {
  return detail::span_of_plain(plain.derived());
}

}  // namespace gradfuse
