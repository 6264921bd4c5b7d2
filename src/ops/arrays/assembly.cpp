#include <gradfuse/ops/assembly.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>

#include <algorithm>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

void require_some(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail<ShapeError>("needs at least one tensor, but got none");
}

/// What goes before `x` along an axis, or with `at_end`, after it.
Tensor border(const Tensor& x, size_t axis, const Dim& width, bool at_end, PadMode mode) {
  const Dim size = x.shape()[axis];
  const Dim most = mode == PadMode::Reflect ? size - 1 : size;
  if (mode == PadMode::Replicate ? is_zero(size) : width > most) {
    fail<ShapeError>("this mode can pad axis {} of {} by at most {}, but got {}", axis, type_of(x),
                     most, width);
  }
  if (mode == PadMode::Circular) return sliced(x, axis, at_end ? 0 : size - width, width);
  if (mode == PadMode::Reflect)
    return flipped(sliced(x, axis, at_end ? most - width : 1, width), axis);
  Shape shape = x.shape();
  shape[axis] = width;
  return broadcast_to(sliced(x, axis, at_end ? size - 1 : 0, 1), shape);
}

Tensor with_constant_borders(const Tensor& x, size_t axis, const Dim& before, const Dim& after,
                             const StoredOperand& value) {
  if (const std::optional<double> number = plain_value(value))
    return padded(x, axis, before, after, *number);
  const Tensor element = scalar_option("the value", value, x.dtype());
  const auto filled = [&](const Dim& width) {
    Shape shape = x.shape();
    shape[axis] = width;
    return broadcast_to(element, shape);
  };
  Tensors parts = {x};
  if (!is(before, 0)) parts.insert_at(0, filled(before));
  if (!is(after, 0)) parts.push_back(filled(after));
  return joined(parts, axis);
}

Tensor pad_axis(const Tensor& x, size_t axis, const Dim& before, const Dim& after,
                const PadOptions& options) {
  const auto positive = [](const Dim& width) { return width > 0 ? width : 0; };
  Shape shape = x.shape();
  if (positive(-before) + positive(-after) > shape[axis]) {
    fail<ShapeError>("cannot crop more than all of axis {} of {}, but got {} and {}", axis,
                     type_of(x), before, after);
  }
  shape[axis] += before + after;
  check_shape(concrete(shape));
  if (options.mode == PadMode::Circular && (before < 0 || after < 0)) {
    // As in PyTorch, what is cropped does not come round again.
    const Dim kept = x.shape()[axis] - positive(-before) - positive(-after);
    return pad_axis(sliced(x, axis, positive(-before), kept), axis, positive(before),
                    positive(after), options);
  }
  Tensors parts = {x};
  if (options.mode == PadMode::Constant) {
    parts[0] = with_constant_borders(x, axis, positive(before), positive(after), options.value);
  } else {
    if (before > 0) parts.insert_at(0, border(x, axis, before, /*at_end=*/false, options.mode));
    if (after > 0) parts.push_back(border(x, axis, after, /*at_end=*/true, options.mode));
  }
  return sliced(joined(parts, axis), axis, positive(-before), shape[axis]);
}

/// Each position, repeated as often as its count says: the counts [2, 0, 1] give [0, 0, 2].
Tensor repeated_positions(const Tensor& counts) {
  if (is_zero(counts.numel())) return counts;
  if (const auto least = amin(counts).item<int64_t>(); least < 0) {
    fail<ShapeError>("repeats must not be negative, but got {}", least);
  }
  const Tensor ends = cumsum(counts, 0);
  const Dim total = ends[-1].item<int64_t>();
  check_shape(total + 1);
  const Tensor steps =
      scatter_add(constant({int64, total + 1}, false), 0, ends, constant(type_of(ends), true));
  return cumsum(sliced(steps, 0, 0, total), 0);
}

Tensor triangle(const char* name, const Operand& x, int64_t diagonal, bool lower) {
  return operation(name, {x, diagonal}, [&] {
    const Tensor value = x.tensor();
    if (value.dim() < 2) fail<ShapeError>("needs matrices, but got {}", type_of(value));
    const Tensor numbers = diagonal_numbers({value.size(-2), value.size(-1)});
    return where(lower ? numbers <= diagonal : numbers >= diagonal, value, false);
  });
}

}  // namespace

Tensor concat(const std::vector<Tensor>& tensors, int64_t dim, Location where) {
  return operation("concat", {where, tensors, dim}, [&] {
    require_some(tensors);
    if (tensors[0].dim() == 0)
      fail<ShapeError>("needs tensors with axes, but got {}", type_of(tensors[0]));
    Shape shape = tensors[0].shape();
    const size_t axis = wrap_axis(dim, shape.size());
    DType dtype = bool_;
    for (const Tensor& x : tensors) dtype = promote_types(dtype, x.dtype());
    std::vector<Tensor> parts;
    for (const Tensor& x : tensors) {
      if (x.shape().size() == shape.size()) shape[axis] = x.shape()[axis];
      if (x.shape() != shape) {
        fail<ShapeError>("the sizes must be equal off axis {}, but got {} and {}", axis,
                         type_of(tensors[0]), type_of(x));
      }
      parts.push_back(with_shape(cast(x, dtype), shape));
    }
    return joined(parts, axis);
  });
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim, Location where) {
  return operation("stack", {where, tensors, dim}, [&] {
    std::vector<Tensor> slices;
    for (const Tensor& x : tensors) {
      if (x.shape() != tensors[0].shape()) {
        fail<ShapeError>("the shapes must be equal, but got {} and {}", type_of(tensors[0]),
                         type_of(x));
      }
      slices.push_back(unsqueeze(x, dim));
    }
    return concat(slices, dim);
  });
}

Tensor pad(const Operand& x, const Shape& widths, const PadOptions& given) {
  const PadOptions options = with_variables_read(given);
  return operation("pad", {x, widths, options}, [&] {
    Tensor value = apply(Prim::Alias, {x.tensor()});
    const size_t rank = value.shape().size();
    if (widths.size() % 2 != 0 || widths.size() > 2 * rank) {
      fail<ShapeError>("needs two widths for each of the last axes of {}, but got {}",
                       type_of(value), widths);
    }
    const std::optional<double> number = plain_value(options.value);
    if (number != 0.0 && options.mode != PadMode::Constant) {
      fail("only constant padding takes a value, but got {}",
           number ? fmt::format("{}", *number) : "a tensor");
    }
    if (number && !fits(*number, value.dtype()))
      fail<DTypeError>("the value must fit in {}, but got {}", value.dtype(), *number);
    for (size_t i = 0; 2 * i < widths.size(); ++i)
      value = pad_axis(value, rank - 1 - i, widths[2 * i], widths[2 * i + 1], options);
    return value;
  });
}

Tensor roll(const Operand& x, const Shape& shifts, const Axes& dims) {
  return operation("roll", {x, shifts, dims}, [&] {
    Tensor value = apply(Prim::Alias, {x.tensor()});
    if (shifts.size() != std::max<size_t>(dims.size(), 1)) {
      fail<ShapeError>("needs one shift for each axis, but got {} for {} axes", shifts,
                       dims.size());
    }
    if (dims.empty()) return with_shape(roll(flatten(value), shifts, 0), value.shape());
    for (size_t i = 0; i < dims.size(); ++i) {
      const Dim size = value.size(dims[i]);
      if (is_zero(size)) continue;
      const size_t axis = wrap_axis(dims[i], value.shape().size());
      const Dim moved = shifts[i] % size;
      value = joined(std::array{sliced(value, axis, size - moved, moved),
                                sliced(value, axis, 0, size - moved)},
                     axis);
    }
    return value;
  });
}

Tensor repeat_interleave(const Operand& x, const Operand& repeats, std::optional<int64_t> dim) {
  return operation("repeat_interleave", {x, repeats, dim}, [&] {
    const Tensor value = dim ? with_an_axis(x.tensor()) : flatten(x);
    Shape shape = value.shape();
    const size_t axis = wrap_axis(dim.value_or(0), shape.size());
    if (const DType dtype = promoted_dtype({&repeats});
        !is_integer(dtype) || itemsize(dtype) == 1) {
      fail<DTypeError>("repeats must be integers of 16 bits or more, but got {}",
                       type_of(repeats.tensor()));
    }
    if (tensor_in(repeats)) {
      const Tensor counts = broadcast_checked("repeats", as_indices(repeats), shape[axis]);
      return index_select(value, dim.value_or(0), repeated_positions(counts));
    }
    const Dim times = integer_in(repeats);
    if (times < 0) fail<ShapeError>("repeats must not be negative, but got {}", times);
    const auto first = static_cast<int64_t>(axis);
    shape.insert_at(axis + 1, times);
    return flatten(expand(unsqueeze(value, first + 1), shape), first, first + 1);
  });
}

Tensor tril(const Operand& x, int64_t diagonal) {
  return triangle("tril", x, diagonal, /*lower=*/true);
}

Tensor triu(const Operand& x, int64_t diagonal) {
  return triangle("triu", x, diagonal, /*lower=*/false);
}

Tensor diag(const Operand& x, int64_t diagonal) {
  return operation("diag", {x, diagonal}, [&] {
    const Tensor value = x.tensor();
    if (value.dim() == 2) return gradfuse::diagonal(value, diagonal);
    if (value.dim() != 1)
      fail<ShapeError>("needs a vector or a matrix, but got {}", type_of(value));
    const Dim extra = diagonal < 0 ? -Dim(diagonal) : diagonal;
    const Shape shape = {value.size(0) + extra, value.size(0) + extra};
    check_shape(concrete(shape));
    const Tensor elements = along_axis(padded(value, 0, 0, extra), shape, diagonal < 0 ? 1 : 0);
    return where(diagonal_numbers(shape) == diagonal, elements, false);
  });
}

}  // namespace gradfuse
