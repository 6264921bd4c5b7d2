#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/vector_axis.h"
#include "codegen/loop/conversions.h"
#include "codegen/math/formulas.h"

// Generates the general kind of kernel, for elementwise work, reductions, updates and scans. It
// loops over rows, and makes one pass over a row's columns for each round of reductions. A softmax
// takes three: for the maximum, for the exponentials and their sum, and for the scaling.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// About how many elements one task covers, so that its fixed cost is small beside its work.
constexpr int64_t steps_per_task = 4096;
/// How many bytes ahead a product with a vector asks for its matrix. The processor's own
/// prefetching stops at the end of each page. With short chunks of rows, it asks for the next
/// chunk.
constexpr int64_t ahead_along_a_row = 4096, ahead_across_rows = 256;
/// A row of a convolution's window is unrolled up to this length.
constexpr int64_t most_unrolled_terms = 7;

class RowKernel {
 public:
  explicit RowKernel(const KernelSource& source)
      : source_(source),
        kernel_(source.kernel),
        builder_(source),
        vector_(choose_vector_axis(source)),
        stages_(assign_stages(source.program, kernel_)) {
    for (size_t axis = 0; axis < kernel_.columns.size(); ++axis) {
      if (kernel_.rows.size() + axis != vector_.axis) column_order_.push_back(axis);
    }
    if (along_columns()) column_order_.push_back(vector_.axis - kernel_.rows.size());
    reserve_scratch();
  }

  KernelCode emit() {
    // Choose the tasks. Inner row axes go into a task whole, for as long as it stays within
    // `steps_per_task`. The next axis is cut into blocks, and each axis outside that one counts
    // tasks.
    for (size_t axis = 0; axis < kernel_.rows.size(); ++axis) {
      if (axis != vector_.axis) row_order_.push_back(axis);
    }
    if (!along_columns())
      row_order_.insert(row_order_.end() - (has_large_windows() ? 1 : 0), vector_.axis);
    Shape counts = kernel_.rows;
    int64_t steps = std::max<int64_t>(hint(product(kernel_.columns)), 1);
    size_t level = row_order_.size() - 1;
    for (; level > 0; --level) {
      Dim& count = counts[row_order_[level]];
      const bool is_inside_vectors = !along_columns() && row_order_[level - 1] == vector_.axis;
      if (!is_inside_vectors && (count.is_symbolic() || hint(count) > steps_per_task / steps))
        break;
      steps *= std::max<int64_t>(hint(std::exchange(count, 1)), 1);
    }
    const size_t cut = row_order_[level];
    const int64_t block =
        std::max<int64_t>(steps_per_task / steps / lanes_along(cut), 1) * lanes_along(cut);
    counts[cut] = divide_up(counts[cut], block);

    builder_.for_each_task(counts, [&](const Values& task) {
      const Value begin = task[cut] * block;
      const Value extent = builder_.size(kernel_.rows[cut]);
      emit_row_loops(level, begin, is(counts[cut], 1) ? extent : min(begin + block, extent),
                     {task});
    });
    const auto cost_of_16 = static_cast<int64_t>(std::ceil(16 * vector_.cost));
    return builder_.finish_kernel(product(kernel_.rows) * product(kernel_.columns) / 16 *
                                  cost_of_16);
  }

 private:
  const Op& op(OpId id) const { return source_.program.ops[id]; }
  bool along_columns() const { return vector_.axis >= kernel_.rows.size(); }

  /// Whether a convolution's window and weights, for all its channels, outgrow the first cache. A
  /// few channels then go along a whole row of the image at a time.
  bool has_large_windows() const {
    const auto sums = [&](OpId id) { return op(id).is_short_sum && !op(id).chunked_columns; };
    return kernel_.rows.size() > 1 && std::ranges::any_of(kernel_.ops, sums) &&
           hint(product(kernel_.columns) * kernel_.rows[vector_.axis]) * 16 >
               source_.target.caches.first;
  }

  int lanes_along(size_t axis) const { return axis == vector_.axis ? vector_.lanes : 1; }

  void emit_row_loops(size_t level, Value begin, Value end, Position at) {
    const size_t axis = row_order_[level];
    const bool innermost = level + 1 == row_order_.size();
    // Only an innermost loop is worth a separate body for its tail.
    const auto ops =
        innermost && kernel_.columns.empty() ? std::span(kernel_.ops) : std::span<const OpId>();
    const VectorRange range{begin, end, kernel_.rows[axis], lanes_along(axis), ops};
    builder_.fold_vectors(range, {}, [&](Value row, Value active, const Values&) {
      at.index[axis] = row;
      if (axis == vector_.axis || (innermost && along_columns()))
        at = {at.index, axis, range.lanes, active};
      if (innermost) {
        emit_stages(at);
      } else {
        emit_row_loops(level + 1, builder_.integer(0),
                       builder_.size(kernel_.rows[row_order_[level + 1]]), at);
      }
      return Values();
    });
  }

  std::vector<OpId> ops_in(int stage) const {
    std::vector<OpId> ops;
    for (const auto& [id, own] : stages_) {
      if (own == stage) ops.push_back(id);
    }
    return ops;
  }

  /// Wide values that a later pass needs wait in scratch memory, as whole vectors in loop order.
  void reserve_scratch() {
    Dim count = along_columns() ? 1 : vector_.lanes;
    scratch_layout_.strides.resize(kernel_.rows.size() + kernel_.columns.size(), 0);
    for (size_t i = column_order_.size(); i-- > 0;) {
      const size_t axis = kernel_.rows.size() + column_order_[i];
      scratch_layout_.strides[axis] = count;
      count = count * round_up(kernel_.columns[column_order_[i]], lanes_along(axis));
    }
    for (const auto& [id, stage] : stages_) {
      for (const Read& read : op(id).reads) {
        const Op& kept = op(read.source);
        if (kernel_.has(read.source) && kept.column_axes == 0 && kernel_.is_wide(kept) &&
            stages_.at(read.source) < stage && !scratch_.contains(read.source)) {
          scratch_[read.source] = builder_.reserve_scratch(count * itemsize(kept.dtype));
        }
      }
    }
  }

  Value scratch_address(OpId id, const Position& at) {
    return builder_.address(scratch_.at(id), op(id).dtype, scratch_layout_, at.index);
  }

  void emit_stages(const Position& row) {
    int last = 0;
    for (const auto& [id, stage] : stages_) last = std::max(last, stage);
    for (int stage = 0; stage <= last; ++stage) {
      const std::vector<OpId> ops = ops_in(stage);
      if (stage % 2 == 0) {
        for (const OpId id : ops) builder_.emit_op(id, row);
      } else if (vector_.sums_rows_together && !ops.empty()) {
        emit_row_sums(ops[0], row);
      } else if (!ops.empty()) {
        emit_pass(ops, row);
      }
    }
  }

  void emit_pass(const std::vector<OpId>& ops, const Position& row) {
    std::vector<OpId> reductions;
    Values totals;
    for (const OpId id : ops) {
      if (op(id).kind == OpKind::Reduce) reductions.push_back(id);
      // A scan carries a value too. It is always the last op, so `totals[i]` is `reductions[i]`'s.
      if (op(id).kind != OpKind::Reduce && op(id).kind != OpKind::Scan) continue;
      totals.push_back(broadcast(identity(op(id)), vector_.lanes));
    }
    Position at = row;
    at.index.resize(kernel_.rows.size() + kernel_.columns.size());
    totals = emit_column_loops(0, ops, at, totals);

    for (size_t i = 0; i < reductions.size(); ++i) {
      const Op& reduction = op(reductions[i]);
      const Value total = along_columns() ? across_lanes(reduction, totals[i]) : totals[i];
      builder_.define(reductions[i], cast(total, reduction.dtype, source_.target), row);
    }
  }

  /// See `VectorAxis::sums_rows_together`.
  void emit_row_sums(OpId id, const Position& rows) {
    const Op& reduction = op(id);
    const Dim& columns = kernel_.columns[0];
    const int lanes = std::min(rows.lanes, source_.target.vector_bytes / 8);
    const VectorRange range{builder_.integer(0), builder_.size(columns), columns, lanes, {&id, 1}};
    const Values zeros(static_cast<size_t>(rows.lanes), broadcast(identity(reduction), lanes));
    Values totals =
        builder_.fold_vectors(range, zeros, [&](Value column, Value active, Values so_far) {
          for (int row = 0; Value & total : so_far) {
            Position at{rows.index, kernel_.rows.size(), lanes, active};
            at.index[vector_.axis] = rows.index[vector_.axis] +
                                     (rows.active ? min(rows.active - 1, row) : like(column, row));
            at.index.push_back(column);
            total = accumulate(reduction, total, at);
            ++row;
          }
          return so_far;
        });
    // Each round halves the vectors. The first ones leave each with the totals of twice as many
    // rows, and the others only put whole vectors end to end.
    for (int block = 1; totals.size() > 1; block *= 2) {
      Values halved;
      for (size_t i = 0; i < totals.size(); i += 2) {
        const Values pair = {totals[i], totals[i + 1]};
        halved.push_back(
            block >= lanes
                ? shuffle(pair, 2 * block, [](int lane) { return lane; })
                : combine(reduction.prim,
                          shuffle(pair, lanes,
                                  [&](int j) { return (j & block) ? lanes + j - block : j; }),
                          shuffle(pair, lanes,
                                  [&](int j) { return (j & block) ? lanes + j : j + block; }),
                          reduction.dtype));
      }
      totals = std::move(halved);
    }
    builder_.define(id, cast(totals[0], reduction.dtype, source_.target), rows);
  }

  Values emit_column_loops(size_t level, const std::vector<OpId>& ops, Position at,
                           const Values& totals) {
    if (level == column_order_.size()) return emit_step(ops, at, totals);
    const size_t column = column_order_[level];
    const size_t axis = kernel_.rows.size() + column;
    const int lanes = lanes_along(axis);
    Dim extent = kernel_.columns[column];
    Value end = builder_.size(extent);
    if (kernel_.chunked_columns && column == 0) {
      const Dim all = *kernel_.chunked_columns / product(std::span(kernel_.columns).subspan(1));
      end = min(end, builder_.size(all) - at.index[0] * end);
      if (divide_exactly(extent, lanes)) extent = all;
    }
    if (level + 1 == column_order_.size() && lanes == 1 && ops.size() == 1 &&
        op(ops[0]).is_short_sum && end.constant().value_or(INT64_MAX) <= most_unrolled_terms) {
      Values sums = totals;
      for (int64_t term = 0; term < hint(extent); ++term) {
        at.index[axis] = builder_.integer(term);
        sums = emit_step(ops, at, sums);
      }
      return sums;
    }
    const VectorRange range{builder_.integer(0), end, extent, lanes, ops};
    return builder_.fold_vectors(range, totals,
                                 [&](Value index, Value active, const Values& so_far) {
                                   at.index[axis] = index;
                                   if (axis == vector_.axis) at = {at.index, axis, lanes, active};
                                   return emit_column_loops(level + 1, ops, at, so_far);
                                 });
  }

  Values emit_step(const std::vector<OpId>& ops, const Position& at, Values totals) {
    std::set<OpId> present(ops.begin(), ops.end());
    auto total = totals.begin();
    for (const OpId id : ops) {
      for (const Read& read : op(id).reads) {
        if (scratch_.contains(read.source) && present.insert(read.source).second) {
          const DType dtype = op(read.source).dtype;
          const Value kept =
              builder_.load(scratch_address(read.source, at), {memory_scalar(dtype), at.lanes});
          builder_.current(read.source) = from_memory(kept, dtype, source_.target);
        }
      }
      if (op(id).kind == OpKind::Reduce || op(id).kind == OpKind::Scan) {
        *total =
            op(id).kind == OpKind::Scan ? scan(op(id), *total, at) : accumulate(op(id), *total, at);
        ++total;
        continue;
      }
      builder_.emit_op(id, at);
      if (!scratch_.contains(id)) continue;
      const Value kept = to_memory(builder_.current(id), op(id).dtype, source_.target);
      builder_.store(scratch_address(id, at), broadcast(kept, at.lanes));
    }
    return totals;
  }

  Value identity(const Op& reduction) {
    if (reduction.is_short_sum) return builder_.real(0, Scalar::F32);
    return identity_of(builder_, reduction.prim, reduction.dtype);
  }

  int64_t bytes_ahead(const Op& reduction, const Read& read) const {
    if (along_columns()) return ahead_along_a_row;

    const int64_t chunk = hint(read.view.strides[0] * itemsize(op(read.source).dtype));
    return reduction.chunked_columns && chunk <= source_.target.caches.second / 2
               ? chunk
               : ahead_across_rows;
  }

  Value accumulate(const Op& reduction, Value total, const Position& at) {
    Value term = builder_.operand(reduction, reduction.reads[0], at);
    if (reduction.reads.size() > 1) {
      for (const Read& read : reduction.reads) {
        if (kernel_.columns.size() == 1 && (!reduction.is_short_sum || reduction.chunked_columns))
          builder_.prefetch(reduction, read, at, bytes_ahead(reduction, read));
      }
      // One factor may be a narrow integer.
      Value factor = builder_.operand(reduction, reduction.reads[1], at);
      if (is_float(factor.type().scalar)) term = convert(term, factor.type().scalar);
      factor = convert(factor, term.type().scalar);
      if (reduction.is_short_sum && (at.vector_axis < kernel_.rows.size() || !at.active))
        return multiply_add(term, factor, total);
      term = term * factor;
    }
    term = builder_.as_term(reduction, term, total.type().scalar);
    if (at.vector_axis >= kernel_.rows.size() && at.active)
      term = select(KernelBuilder::lane_mask(at), term, identity(reduction));
    // The square of a narrower float is exact, so one rounding gives the same bits as two.
    return reduction.squares ? multiply_add(term, term, total)
                             : combine(reduction.prim, total, term, reduction.dtype);
  }

  /// Writes one step of a scan, and returns what the next step starts from.
  Value scan(const Op& op, Value carried, const Position& at) {
    const auto read = [&](const Read& from) {
      return broadcast(convert(builder_.operand(op, from, at), carried.type().scalar), at.lanes);
    };
    Value term = read(op.reads.back());
    if (op.reads.size() > 1) carried = carried * read(op.reads[0]);
    if (along_columns() && at.active) term = select(KernelBuilder::lane_mask(at), term, 0);
    for (int gap = 1; along_columns() && gap < at.lanes; gap *= 2) {
      const Value zeros = broadcast(like(term, 0), at.lanes);
      term =
          term + shuffle({zeros, term}, at.lanes, [&](int lane) { return at.lanes + lane - gap; });
    }
    const Value result = carried + term;
    builder_.emit_update(op, cast(result, op.dtype, source_.target), at);
    if (!along_columns() || at.lanes == 1) return result;

    return shuffle({result}, at.lanes, [&](int) { return at.lanes - 1; });
  }

  static Value across_lanes(const Op& reduction, Value x) {
    for (int half = x.type().lanes / 2; half > 0; half /= 2) {
      x = combine(reduction.prim, shuffle({x}, half, [](int lane) { return lane; }),
                  shuffle({x}, half, [&](int lane) { return lane + half; }), reduction.dtype);
    }
    return x;
  }

  const KernelSource& source_;
  const Kernel& kernel_;
  KernelBuilder builder_;
  VectorAxis vector_;
  std::map<OpId, int> stages_;
  std::vector<size_t> row_order_, column_order_;  // From the outermost loop to the innermost.
  View scratch_layout_;
  std::map<OpId, Value> scratch_;
};

}  // namespace

KernelCode emit_row_kernel(KernelSource source) {
  if (source.kernel.rows.empty()) source.kernel.rows = 1;
  return RowKernel(source).emit();
}

}  // namespace gradfuse::detail::cpu
