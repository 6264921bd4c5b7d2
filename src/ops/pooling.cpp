#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/indexing.h>
#include <gradfuse/ops/reductions.h>
#include <gradfuse/ops/shape.h>
#include <gradfuse/ops/windows.h>

#include <cmath>

#include "ops/catalog/operation.h"
#include "ops/operands.h"
#include "ops/primitives.h"
#include "ops/windows.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/composite.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {

using namespace detail;

namespace {

/// Combines the windows along the last axes of `x`, whose padding holds `outside`.
Tensor pool(Prim reduction, Tensor x, const Slidings& axes, const Number& outside) {
  const size_t rank = x.shape().size();
  const size_t first = rank - axes.size();
  const Shape lengths = x.shape();
  for (size_t i = 0; i < axes.size(); ++i)
    x = padded(x, first + i, axes[i].before, axes[i].after, outside);
  Axes taps;
  for (size_t i = 0; i < axes.size(); ++i) {
    x = apply(Prim::Window, {x},
              attr::Window{first + i, axes[i].count(lengths[first + i]), axes[i].size,
                           axes[i].stride, axes[i].dilation});
    taps.push_back(static_cast<int64_t>(rank + i));
  }
  return apply(reduction, {x}, attr::Reduce{taps});
}

Tensor largest(Inputs in, Settings settings) {
  const DType dtype = in[0].dtype();
  const Number lowest = is_floating_point(dtype) ? Number(-HUGE_VAL) : lowest_integer(dtype);
  return pool(Prim::FirstMax, in[0], to_slidings(settings), lowest);
}

/// The first setting says whether padding counts. What `ceil_mode` adds to it never does.
Tensor average(Inputs in, Settings settings) {
  const Slidings axes = to_slidings(settings.subspan(1));
  const Tensor sums = pool(Prim::Sum, widened(in[0]), axes, false);
  Tensor count = constant({sums.dtype()}, true);
  for (size_t i = 0; i < axes.size(); ++i) {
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
    settings.insert_at(0, options.count_include_pad ? 1 : 0);
    return composite(name, average, {value}, settings, kernel_size);
  });
}

/// Averages the second last axis over `count` windows, and then swaps the last two axes. Two calls
/// so pool both axes of an image.
Tensor adaptive_average(const Tensor& x, const Dim& count) {
  const Dim length = x.size(-2);
  // Each window is gathered at the greatest length, and what lies past its end is left out.
  const Dim longest = length % count == 0 ? length / count : length / count + 2;
  const Tensor window = unsqueeze(positions_along(count, 0), 1);
  const Tensor start = floor_divide(window * length, count);
  const Tensor end = floor_divide((window + 1) * length + (count - 1), count);
  const Tensor places = start + positions_along(longest, 0);
  const Tensor taken = x.index({ellipsis, minimum(places, length - 1), Slice()});
  return transposed(sum(where(unsqueeze(places < end, -1), taken, 0), -2) / (end - start));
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

Tensor adaptive_avg_pool2d(const Operand& x, const Shape& output_size) {
  return operation("adaptive_avg_pool2d", {x, output_size}, [&] {
    const Tensor value = x.tensor();
    require_floating(value);
    require_image(value, 2);
    require_windows(value, {{1, 1, 1, 0, 0}, {1, 1, 1, 0, 0}});
    const Shape counts = per_axis("output_size", output_size, 2, 1);
    if (value.size(-2) % counts[0] == 0 && value.size(-1) % counts[1] == 0) {
      Shape blocks(value.shape().begin(), value.shape().end() - 2);
      for (const Dim& size :
           {counts[0], value.size(-2) / counts[0], counts[1], value.size(-1) / counts[1]})
        blocks.push_back(size);
      return mean(with_shape(value, blocks), {-3, -1});
    }
    return cast(adaptive_average(adaptive_average(widened(value), counts[0]), counts[1]),
                value.dtype());
  });
}

}  // namespace gradfuse
