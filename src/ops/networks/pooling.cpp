#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/windows.h>

#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/networks/windows.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/toolkit.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// The windows along the last axes of `x`, whose padding holds `outside`, with a new last axis for
/// each.
Tensor windows_of(Tensor x, const Slidings& axes, const Number& outside) {
  const size_t first = x.shape().size() - axes.size();
  const Shape lengths = x.shape();
  for (size_t i = 0; i < axes.size(); ++i)
    x = padded(x, first + i, axes[i].before, axes[i].after, outside);
  for (size_t i = 0; i < axes.size(); ++i) {
    x = apply(Prim::Window, {x},
              attr::Window{first + i, axes[i].count(lengths[first + i]), axes[i].size,
                           axes[i].stride, axes[i].dilation});
  }
  return x;
}

Axes taps_of(const Tensor& x, const Slidings& axes) {
  Axes taps;
  for (size_t i = 0; i < axes.size(); ++i) taps.push_back(x.dim() + static_cast<int64_t>(i));
  return taps;
}

Tensor pool(Prim reduction, const Tensor& x, const Slidings& axes, const Number& outside) {
  return apply(reduction, {windows_of(x, axes, outside)}, attr::Reduce{taps_of(x, axes)});
}

Tensor largest(Inputs in, Settings settings) {
  const DType dtype = in[0].dtype();
  const Number lowest = is_floating_point(dtype) ? Number(-HUGE_VAL) : lowest_integer(dtype);
  return pool(Prim::FirstMax, in[0], to_slidings(settings), lowest);
}

/// The first setting says whether padding counts. What `ceil_mode` adds to it never does. The
/// second is the divisor, unless it is 0.
Tensor average(Inputs in, Settings settings) {
  const Slidings axes = to_slidings(settings.subspan(2));
  const Tensor sums = pool(Prim::Sum, widened(in[0]), axes, false);
  Tensor count = constant({sums.dtype()}, settings[1] == 0 ? 1 : settings[1]);
  for (size_t i = 0; settings[1] == 0 && i < axes.size(); ++i) {
    const size_t axis = sums.shape().size() - axes.size() + i;
    const int64_t counted = settings[0] != 0 ? axes[i].before : 0;
    Sliding sliding = axes[i];
    sliding.before -= counted;
    sliding.after -= counted;
    if (sliding.before == 0 && sliding.after == 0) {
      count = count * sliding.size;
      continue;
    }
    const Tensor ones = constant({sums.dtype(), in[0].shape()[axis] + 2 * counted}, true);
    count = count * along_axis(pool(Prim::Sum, ones, {sliding}, false), sums.shape(), axis);
  }
  if (!is_floating_point(sums.dtype())) return sign(sums) * floor_divide(abs(sums), count);
  return cast(sums / count, in[0].dtype());
}

Slidings slidings(const Tensor& x, size_t rank, const Shape& kernel_size,
                  const MaxPoolOptions& options) {
  require_image(x, rank);
  if (x.dtype() == bool_) fail<DTypeError>("needs numbers, but got {}", type_of(x));
  const Axes sizes = fixed_per_axis("kernel_size", kernel_size, rank, 1);
  const Axes strides =
      options.stride.empty() ? sizes : fixed_per_axis("stride", options.stride, rank, 1);
  const Axes dilations = fixed_per_axis("dilation", options.dilation, rank, 1);
  const Axes widths = fixed_per_axis("padding", options.padding, rank, 0);
  Slidings axes;
  for (size_t i = 0; i < rank; ++i) {
    if (widths[i] > sizes[i] / 2) {
      fail<ShapeError>("the padding must be at most half of a kernel of {}, but got {}",
                       kernel_size, options.padding);
    }
    Sliding axis{sizes[i], strides[i], dilations[i], widths[i], widths[i]};
    // The last window still has to start before the input ends.
    if (options.ceil_mode)
      axis.after = hint(std::min(Dim(axis.after) + axis.stride, axis.span()) - 1);
    axes.push_back(axis);
  }
  require_windows(x, axes);
  return axes;
}

Tensor max_pool(const char* name, size_t rank, const Operand& x, const Shape& kernel_size,
                const MaxPoolOptions& options) {
  return operation(name, {x, kernel_size, options}, [&] {
    const Tensor value = x.tensor();
    return composite(name, largest, {value},
                     to_settings(slidings(value, rank, kernel_size, options)), kernel_size);
  });
}

Tensor avg_pool(const char* name, size_t rank, const Operand& x, const Shape& kernel_size,
                const AvgPoolOptions& options) {
  return operation(name, {x, kernel_size, options}, [&] {
    const Tensor value = x.tensor();
    if (value.dtype() != int64 && !is_floating_point(value.dtype()))
      fail<DTypeError>("needs a floating-point tensor or int64, but got {}", type_of(value));
    Axes settings = to_settings(slidings(value, rank, kernel_size,
                                         {options.stride, options.padding, 1, options.ceil_mode}));
    if (options.divisor_override == 0) fail("divisor_override must not be 0");
    settings.insert_at(0, options.divisor_override.value_or(0));
    settings.insert_at(0, options.count_include_pad ? 1 : 0);
    return composite(name, average, {value}, settings, kernel_size);
  });
}

Tensors largest_with_places(Inputs in, Settings settings) {
  const Slidings axes = to_slidings(settings);
  const Tensor values = largest(in, settings), windows = windows_of(detach(in[0]), axes, false);
  const Shape image(in[0].shape().end() - axes.size(), in[0].shape().end());
  const Tensor places =
      windows_of(with_shape(positions_along(product(image), 0), image), axes, INT64_MAX);
  const Tensor is_largest = logical_or(
      windows == keep_axes(values, windows.shape(), taps_of(in[0], axes), true), isnan(windows));
  return {values, apply(Prim::Min, {where(is_largest, places, INT64_MAX)},
                        attr::Reduce{taps_of(in[0], axes)})};
}

Sorted max_pool_with_indices(const char* name, size_t rank, const Operand& x,
                             const Shape& kernel_size, const MaxPoolOptions& options) {
  return operation<Sorted>(name, {x, kernel_size, options}, [&]() -> Sorted {
    const Tensor value = x.tensor();
    const Tensors results =
        composite_of_several(name, largest_with_places, {value},
                             to_settings(slidings(value, rank, kernel_size, options)), kernel_size);
    return {results[0], results[1]};
  });
}

}  // namespace

Tensor max_pool1d(const Operand& x, const Shape& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool1d", 1, x, kernel_size, options);
}

Tensor max_pool2d(const Operand& x, const Shape& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool2d", 2, x, kernel_size, options);
}

Tensor avg_pool1d(const Operand& x, const Shape& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool1d", 1, x, kernel_size, options);
}

Tensor avg_pool2d(const Operand& x, const Shape& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool2d", 2, x, kernel_size, options);
}

Tensor max_pool3d(const Operand& x, const Shape& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool3d", 3, x, kernel_size, options);
}

Tensor avg_pool3d(const Operand& x, const Shape& kernel_size, const AvgPoolOptions& options) {
  return avg_pool("avg_pool3d", 3, x, kernel_size, options);
}

Sorted max_pool1d_with_indices(const Operand& x, const Shape& kernel_size,
                               const MaxPoolOptions& options) {
  return max_pool_with_indices("max_pool1d_with_indices", 1, x, kernel_size, options);
}

Sorted max_pool2d_with_indices(const Operand& x, const Shape& kernel_size,
                               const MaxPoolOptions& options) {
  return max_pool_with_indices("max_pool2d_with_indices", 2, x, kernel_size, options);
}

Sorted max_pool3d_with_indices(const Operand& x, const Shape& kernel_size,
                               const MaxPoolOptions& options) {
  return max_pool_with_indices("max_pool3d_with_indices", 3, x, kernel_size, options);
}

}  // namespace gradfuse
