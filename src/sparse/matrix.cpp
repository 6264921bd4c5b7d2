#include <gradfuse/numerics/sparse.h>
#include <gradfuse/ops.h>

#include <algorithm>

#include "core/diagnostics.h"
#include "core/tensor_state.h"

namespace gradfuse::sparse {
namespace {

using detail::fail;

void check_parts(const Matrix& matrix) {
  if (matrix.row_starts.shape() == Shape(matrix.shape[0] + 1) && matrix.columns.dim() == 1 &&
      matrix.values.shape() == matrix.columns.shape())
    return;
  fail<ShapeError>(
      "a matrix of {} rows needs {} row starts, and as many values as columns, but got {}, {} and "
      "{}. Map over a batch of matrices with vmap",
      matrix.shape[0], matrix.shape[0] + 1, matrix.row_starts.shape(), matrix.values.shape(),
      matrix.columns.shape());
}

}  // namespace

Tensor Pattern::rows() const {
  const Dim count = columns.size(0);
  const Tensor ends = narrow(row_starts, 0, 1, shape[0]);
  return narrow(cumsum(index_add(zeros(count + 1, {int64}), 0, ends, ones_like(ends)), 0), 0, 0,
                count);
}

std::string Pattern::to_svg() const {
  constexpr int64_t most_dots = 256, pixels = 512;
  const int64_t block = std::max<int64_t>((std::ranges::max(shape) + most_dots - 1) / most_dots, 1);
  const int64_t height = (shape[0] + block - 1) / block, width = (shape[1] + block - 1) / block;
  const Tensor dots = floor_divide(rows(), block) * width + floor_divide(columns, block);
  const std::vector<bool> is_set =
      index_fill(zeros(height * width, {bool_}), 0, dots, true).to_vector<bool>();
  std::string path;
  for (int64_t dot = 0, run = 0; dot < height * width; ++dot) {
    if (!is_set[static_cast<size_t>(dot)]) continue;
    ++run;
    if ((dot + 1) % width != 0 && is_set[static_cast<size_t>(dot) + 1]) continue;
    path += fmt::format("M{} {}h{}v1h-{}z", dot % width + 1 - run, dot / width, run, run);
    run = 0;
  }
  const int64_t scale = pixels / std::max({height, width, int64_t{1}});
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' viewBox='0 0 {} {}' "
      "shape-rendering='crispEdges'>\n<title>{} x {}, with {} entries</title>\n"
      "<rect width='100%' height='100%' fill='#eef2f6'/>\n<path fill='#1f5fa8' d='{}'/>\n</svg>\n",
      width * scale, height * scale, width, height, shape[0], shape[1], columns.size(0), path);
}

Tensor Matrix::to_dense(detail::Location where) const {
  const detail::OpScope op("to_dense", where);
  check_parts(*this);
  return index_put(zeros({shape[0], shape[1]}, {values.dtype()}), {pattern().rows(), columns},
                   values);
}

Tensor matmul(const Matrix& matrix, const Operand& vector) {
  const detail::OpScope op("matmul", vector);
  check_parts(matrix);
  const Tensor given = vector.tensor();
  if (given.shape() != Shape(matrix.shape[1]))
    fail<ShapeError>("a sparse matrix of {} columns needs a vector of that size, but got {}",
                     matrix.shape[1], detail::type_of(given));
  const Tensor terms = matrix.values * gather(given, 0, matrix.columns);
  return index_add(zeros(matrix.shape[0], {terms.dtype()}), 0, matrix.pattern().rows(), terms);
}

}  // namespace gradfuse::sparse
