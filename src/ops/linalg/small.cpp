#include "ops/linalg/small.h"

#include "ops/linalg/matrices.h"
#include "ops/loops.h"

namespace gradfuse::detail {

namespace {

/// A list of columns. Each element is a tensor in the shape of the batch.
using Grid = std::vector<std::vector<Tensor>>;

Grid grid_of(const Tensor& a) {
  Grid columns;
  for (const Tensor& column : unbind(a, -1)) columns.push_back(unbind(column, -1));
  return columns;
}

Tensor matrices_of(const Grid& columns) {
  std::vector<Tensor> elements;
  for (size_t row = 0; row < columns[0].size(); ++row) {
    for (const auto& column : columns) elements.push_back(column[row]);
  }
  return with_shape(stack(elements, -1),
                    with_axes(elements[0].shape(), {Dim(columns[0].size()), Dim(columns.size())}));
}

Grid identity_grid(size_t rows, size_t count, const Tensor& model) {
  Grid columns(count, std::vector(rows, constant(type_of(model), false)));
  for (size_t i = 0; i < count; ++i) columns[i][i] = constant(type_of(model), true);
  return columns;
}

Tensor dot_from(size_t first, const std::vector<Tensor>& a, const std::vector<Tensor>& b) {
  Tensor total = a[first] * b[first];
  for (size_t i = first + 1; i < a.size(); ++i) total = total + a[i] * b[i];
  return total;
}

/// The largest magnitude among `elements`, or 1 if they are all zero.
Tensor unit_of(std::span<const Tensor> elements) {
  Tensor size = abs(elements[0]);
  for (const Tensor& element : elements.subspan(1)) size = maximum(size, abs(element));
  return where(size == 0, 1, size);
}

/// Divides each matrix by its largest magnitude, which it returns, so that no square overflows.
Tensor scale_down(Grid& columns) {
  std::vector<Tensor> all;
  for (const auto& column : columns) all.insert(all.end(), column.begin(), column.end());
  const Tensor size = unit_of(all);
  // The reciprocal of a subnormal number would overflow.
  const Tensor unit = maximum(size, finfo(size.dtype()).smallest_normal), factor = 1 / unit;
  for (auto& column : columns) {
    for (Tensor& element : column) element = element * factor;
  }
  return unit;
}

/// The Jacobi rotation that makes a symmetric matrix of order 2 diagonal.
struct Rotation {
  Rotation(const Tensor& first, const Tensor& second, const Tensor& between) {
    // A smaller element is lost beside the matrix's largest one, and would soon be subnormal and
    // slow.
    const double eps = finfo(first.dtype()).eps;
    const Tensor is_done = abs(between) < eps * eps;
    const Tensor gap = second - first, twice = where(is_done, 0, 2 * between);
    tangent = where(gap < 0, -twice, twice) /
              where(is_done, 1, abs(gap) + sqrt(square(gap) + square(twice)));
    cosine = rsqrt(1 + square(tangent));
    sine = tangent * cosine;
  }

  void turn(Tensor& a, Tensor& b) const {
    b = sine * std::exchange(a, cosine * a - sine * b) + cosine * b;
  }
  void turn(std::vector<Tensor>& a, std::vector<Tensor>& b) const {
    for (size_t i = 0; i < a.size(); ++i) turn(a[i], b[i]);
  }

  Tensor tangent, cosine, sine;
};

/// Calls `rotate(p, q)` for each pair of `count` columns, in enough sweeps to converge. It may
/// change only `state`. The number is fixed, so each matrix's result is its own, and a NaN cannot
/// hang it.
void sweep_pairs(size_t count, const std::vector<Tensor*>& state,
                 FunctionRef<void(size_t, size_t)> rotate) {
  const auto read = [&] {
    Tensors values;
    for (const Tensor* element : state) values.push_back(*element);
    return values;
  };
  const auto write = [&](Inputs values) {
    for (size_t i = 0; i < state.size(); ++i) *state[i] = values[i];
  };
  if (count < 2) return;
  // Convergence is quadratic, so twice the digits take one more sweep.
  const size_t sweeps = count == 2 ? 2 : count + (state[0]->dtype() == float64 ? 3 : 2);
  write(repeat_steps(sweeps, {}, read(), {}, [&](Inputs, Inputs carries, Inputs) {
    write(carries);
    for (size_t p = 0; p < count; ++p) {
      for (size_t q = p + 1; q < count; ++q) rotate(p, q);
    }
    return read();
  }));
}

void add_elements(Grid& columns, std::vector<Tensor*>& state) {
  for (auto& column : columns) {
    for (Tensor& element : column) state.push_back(&element);
  }
}

/// Puts the keys in rising order, and the columns of each grid with them.
void sort_columns(std::vector<Tensor>& keys, std::initializer_list<Grid*> grids) {
  for (size_t last = 1; last < keys.size(); ++last) {
    for (size_t q = last; q > 0; --q) {
      const Tensor swaps = keys[q] < keys[q - 1];
      const auto order = [&](Tensor& a, Tensor& b) {
        b = where(swaps, std::exchange(a, where(swaps, b, a)), b);
      };
      order(keys[q - 1], keys[q]);
      for (Grid* grid : grids) {
        for (size_t row = 0; row < (*grid)[q].size(); ++row)
          order((*grid)[q - 1][row], (*grid)[q][row]);
      }
    }
  }
}

/// Householder's method, with LAPACK's signs. It turns `a` into R, and gives `count` columns of Q.
Grid triangularize(Grid& a, size_t count) {
  const size_t rows = a[0].size();
  std::vector<std::pair<std::vector<Tensor>, Tensor>> mirrors;
  const auto reflect = [&](size_t k, std::vector<Tensor>& column) {
    const auto& [normal, weight] = mirrors[k];
    const Tensor along = dot_from(k, normal, column) * weight;
    for (size_t i = k; i < rows; ++i) column[i] = column[i] - along * normal[i];
  };
  for (size_t k = 0; k < std::min(rows - 1, a.size()); ++k) {
    std::vector<Tensor> normal = a[k];
    const Tensor unit = unit_of(std::span(normal).subspan(k));
    for (size_t i = k; i < rows; ++i) normal[i] = normal[i] / unit;
    const Tensor head = normal[k], below = dot_from(k + 1, normal, normal);
    const Tensor length = sqrt(square(head) + below), image = where(head < 0, length, -length);
    normal[k] = head - image;
    mirrors.emplace_back(normal, where(below == 0, 0, 1 / (image * (image - head))));
    a[k][k] = where(below == 0, a[k][k], image * unit);
    std::fill(a[k].begin() + static_cast<ptrdiff_t>(k) + 1, a[k].end(),
              constant(type_of(head), false));
    for (size_t j = k + 1; j < a.size(); ++j) reflect(k, a[j]);
  }
  Grid q = identity_grid(rows, count, a[0][0]);
  for (size_t k = mirrors.size(); k-- > 0;) {
    for (size_t j = k; j < count; ++j) reflect(k, q[j]);
  }
  return q;
}

}  // namespace

Tensors small_eigh(const Tensor& a) {
  Grid m = grid_of(a);
  const size_t n = m.size();
  const auto at = [&](size_t i, size_t j) -> Tensor& { return m[std::min(i, j)][std::max(i, j)]; };
  std::vector<Tensor*> state;
  for (size_t j = 0; j < n; ++j) {
    for (size_t i = 0; i < n; ++i) m[j][i] = at(i, j);
    for (size_t i = j; i < n; ++i) state.push_back(&m[j][i]);
  }
  const Tensor unit = scale_down(m);
  Grid vectors = identity_grid(n, n, unit);
  add_elements(vectors, state);
  sweep_pairs(n, state, [&](size_t p, size_t q) {
    const Rotation rotation(at(p, p), at(q, q), at(p, q));
    const Tensor shift = rotation.tangent * at(p, q);
    at(p, p) = at(p, p) - shift;
    at(q, q) = at(q, q) + shift;
    at(p, q) = constant(type_of(shift), false);
    for (size_t k = 0; k < n; ++k) {
      if (k != p && k != q) rotation.turn(at(k, p), at(k, q));
    }
    rotation.turn(vectors[p], vectors[q]);
  });
  std::vector<Tensor> values;
  for (size_t i = 0; i < n; ++i) values.push_back(at(i, i) * unit);
  sort_columns(values, {&vectors});
  return {stack(values, -1), matrices_of(vectors)};
}

/// Rotations make the columns orthogonal. `u` then comes from their QR factors and not from their
/// lengths, so that it is orthogonal whatever the rank.
Tensors small_svd(const Tensor& a, bool is_full) {
  if (hint(a.size(-2)) < hint(a.size(-1))) {
    const Tensors turned = small_svd(transposed(a), is_full);
    return {transposed(turned[2]), turned[1], transposed(turned[0])};
  }
  Grid m = grid_of(a);
  const size_t n = m.size();
  const Tensor unit = scale_down(m);
  Grid v = identity_grid(n, n, unit);
  std::vector<Tensor*> state;
  add_elements(m, state);
  add_elements(v, state);
  sweep_pairs(n, state, [&](size_t p, size_t q) {
    const Rotation rotation(dot_from(0, m[p], m[p]), dot_from(0, m[q], m[q]),
                            dot_from(0, m[p], m[q]));
    rotation.turn(m[p], m[q]);
    rotation.turn(v[p], v[q]);
  });
  std::vector<Tensor> keys, values;
  for (const auto& column : m) keys.push_back(-dot_from(0, column, column));
  sort_columns(keys, {&m, &v});
  Grid u = triangularize(m, is_full ? m[0].size() : n);
  for (size_t j = 0; j < n; ++j) {
    for (Tensor& element : u[j]) element = where(m[j][j] < 0, -element, element);
    // Rounding must not put two equal values out of order.
    const Tensor value = abs(m[j][j]) * unit;
    values.push_back(j == 0 ? value : minimum(value, values.back()));
  }
  return {matrices_of(u), stack(values, -1), transposed(matrices_of(v))};
}

Tensors small_qr(const Tensor& a, bool is_full) {
  Grid r = grid_of(a);
  const size_t count = is_full ? r[0].size() : std::min(r[0].size(), r.size());
  const Grid q = triangularize(r, count);
  for (auto& column : r) column.resize(count);
  return {matrices_of(q), matrices_of(r)};
}

}  // namespace gradfuse::detail
