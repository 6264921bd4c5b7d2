#include <algorithm>

#include "backends/cpu/kernels/kernel_builder.h"
#include "codegen/loop/conversions.h"

// Generates a copy that changes which axis is contiguous. It loads a square of vectors, transposes
// it in registers and stores it, so that neither side needs gathers or scatters.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// The side of the square that one task copies.
constexpr int64_t block = 64;

/// A square that is twice as wide as a side would move as many idle lanes as elements.
int side_of_square(const Shape& sides, Scalar scalar, const Target& target) {
  int lanes = target.vector_bytes / std::max(bytes_of(scalar), 4);
  for (const Dim& side : sides) {
    if (!side.is_symbolic() && 2 * hint(side) == lanes) lanes /= 2;
  }
  return lanes;
}

/// Gives `visit` the corner of each square in the plane of `along` and the last axis.
void for_each_square(KernelBuilder& builder, const Shape& sizes, size_t along, int lanes,
                     FunctionRef<void(const Values&)> visit) {
  const size_t last = sizes.size() - 1;
  Shape counts = sizes;
  for (const size_t axis : {along, last}) counts[axis] = divide_up(counts[axis], block);
  builder.for_each_task(counts, [&](const Values& task) {
    Values corner = task;
    const auto for_each_vector = [&](size_t axis, FunctionRef<void()> body) {
      const Value begin = task[axis] * block;
      builder.repeat(begin, min(begin + block, builder.size(sizes[axis])), builder.integer(lanes),
                     [&](Value index) {
                       corner[axis] = index;
                       body();
                     });
    };
    for_each_vector(along, [&] { for_each_vector(last, [&] { visit(corner); }); });
  });
}

}  // namespace

KernelCode emit_transposition(const KernelSource& source) {
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const View from = coalesced(op.reads[0].view);
  const int parts = static_cast<int>(op.reads.size());
  View to = View::row_major(from.sizes);
  for (Dim& stride : to.strides) stride *= parts;
  // Vectors are read along one axis, and written along the other.
  const size_t along = densest_axis(from).value_or(0);
  const size_t last = from.sizes.size() - 1;
  const Scalar scalar = memory_scalar(op.dtype);
  const int lanes = side_of_square({from.sizes[along], from.sizes[last]}, scalar, source.target);

  KernelBuilder builder(source);
  const auto copy_square = [&](const Values& corner) {
    const auto line = [&](size_t axis, int lane) {
      Values index = corner;
      index[axis] = corner[axis] + lane;
      if (!divide_exactly(from.sizes[axis], lanes))
        index[axis] = min(index[axis], builder.size(from.sizes[axis] - 1));
      return index;
    };
    const auto active = [&](size_t axis) {
      return builder.active_lanes(corner[axis], builder.size(from.sizes[axis]), from.sizes[axis],
                                  lanes);
    };
    std::vector<Values> squares;
    for (const Read& read : op.reads) {
      Values& square = squares.emplace_back();
      for (int lane = 0; lane < lanes; ++lane) {
        const Value start =
            builder.address(builder.memory(read.source), op.dtype, from, line(last, lane));
        square.push_back(is(from.strides[along], 1)
                             ? builder.read(start, {scalar, lanes}, active(along))
                             : builder.read_every_other(start, {scalar, lanes}, active(along)));
      }
      transpose(square);
    }
    // At an edge, the surplus vectors are clamped to the last valid line. Storing in reverse order
    // means that the right vector is written there last.
    for (auto lane = static_cast<size_t>(lanes); lane-- > 0;) {
      const Value row =
          parts == 1 ? squares[0][lane] : interleave(squares[0][lane], squares[1][lane]);
      const Values index = line(along, static_cast<int>(lane));
      builder.store(builder.address(builder.memory(id), op.dtype, to, index), row,
                    active(last) ? active(last) * parts : Value());
    }
  };

  for_each_square(builder, from.sizes, along, lanes, copy_square);
  return builder.finish_kernel(product(from.sizes) / lanes * 8 * parts);
}

}  // namespace gradfuse::detail::cpu
