#include <algorithm>

#include "backends/gpu/kernels/op_values.h"
#include "backends/gpu/kernels/sort.h"
#include "codegen/math/elements.h"
#include "codegen/math/formulas.h"

// Generates the general kind of kernel, for elementwise work, reductions, updates and scans. Each
// row goes to a group of threads: one thread, a warp or a block. The group shares out the columns
// in each pass, and then combines its totals in a fixed order. So a result never depends on timing.

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

/// With this many rows, a thread for each keeps a GPU busy.
constexpr int64_t ample_rows = 32768;

class GpuRowKernel {
 public:
  explicit GpuRowKernel(const KernelSource& source)
      : source_(source),
        kernel_(source.kernel),
        stages_(assign_stages(source.program, kernel_)),
        group_(choose_group()),
        builder_(source) {}

  void emit() {
    int last = 0;
    for (const auto& [id, stage] : stages_) last = std::max(last, stage);
    builder_.for_each(kernel_.rows, group_, [&](const Values& index, Value member) {
      OpValues row(builder_, index);
      member_ = member;
      is_first_ = group_ == 1 ? Value() : equal(member, 0);
      for (int stage = 0; stage <= last; ++stage) {
        std::vector<OpId> ops;
        for (const auto& [id, own] : stages_) {
          if (own == stage) ops.push_back(id);
        }
        if (stage % 2 == 0) {
          for (const OpId id : ops) row.run(id, is_first_);
        } else if (!ops.empty() && group_ > 1 && op(ops.back()).kind == OpKind::Scan) {
          emit_warp_scan(ops, row);
        } else if (!ops.empty()) {
          emit_pass(ops, row, count_columns(index[0]));
        }
      }
    });
    builder_.finish_launch();
  }

 private:
  const Op& op(OpId id) const { return source_.program.ops[id]; }

  /// Whether neighbouring rows, and not neighbouring columns, are neighbours in its largest
  /// operand.
  bool lies_across() const {
    int64_t largest = 0;
    bool across = false;
    for (const OpId id : kernel_.ops) {
      for (const Read& read : op(id).reads) {
        const int64_t count = hint(product(without_repeats(read.view).sizes));
        if (!kernel_.is_wide(op(id)) || kernel_.has(read.source) || op(read.source).is_free() ||
            count <= largest)
          continue;
        const std::optional<View> view = kernel_.over_axes(op(id), read.view);
        largest = count;
        across =
            view && is(view->strides[kernel_.rows.size() - 1], 1) && hint(kernel_.rows.back()) > 1;
      }
    }
    return across;
  }

  int choose_group() const {
    const int64_t rows = hint(product(kernel_.rows)), columns = hint(product(kernel_.columns));
    const Op& last = op(kernel_.ops.back());
    const auto reduces = [&](OpId id) { return op(id).kind == OpKind::Reduce; };
    const bool has_reduction = std::ranges::any_of(kernel_.ops, reduces);
    if (columns < warp_threads || (lies_across() && rows >= block_threads)) return 1;
    // The columns of an update or a recurrence have to be taken in order.
    if (last.kind == OpKind::Scan)
      return last.reads.size() == 1 && !has_reduction && rows < ample_rows ? warp_threads : 1;
    if (last.kind == OpKind::Update && last.column_axes > 0) return 1;
    return columns >= 2048 && rows < 2048 ? block_threads : warp_threads;
  }

  /// The last chunk of a reduction may be short.
  Value count_columns(Value chunk) {
    const Value columns = builder_.size(product(kernel_.columns));
    if (!kernel_.chunked_columns) return columns;
    return min(columns, builder_.size(*kernel_.chunked_columns) - chunk * columns);
  }

  Value identity(const Op& reduction) {
    if (reduction.is_short_sum) return builder_.real(0, Scalar::F32);
    return identity_of(builder_, reduction.prim, reduction.dtype);
  }

  void emit_pass(const std::vector<OpId>& ops, OpValues& row, Value columns) {
    const auto carries = [&](OpId id) {
      return op(id).kind == OpKind::Reduce || op(id).kind == OpKind::Scan;
    };
    Values totals;
    for (const OpId id : ops) {
      if (carries(id)) totals.push_back(identity(op(id)));
    }
    totals = builder_.fold(
        member_, columns, builder_.integer(group_), totals, [&](Value column, Values so_far) {
          OpValues here = row.at(builder_.coordinates(column, kernel_.columns));
          auto total = so_far.begin();
          for (const OpId id : ops) {
            if (!carries(id)) {
              here.run(id);
              continue;
            }
            *total = op(id).kind == OpKind::Scan ? scan(op(id), *total, here)
                                                 : accumulate(op(id), *total, here);
            ++total;
          }
          return so_far;
        });
    auto total = totals.begin();
    for (const OpId id : ops) {
      if (op(id).kind != OpKind::Reduce) continue;
      row.define(id, cast(across_group(op(id), *total++), op(id).dtype, gpu_target()), is_first_);
    }
  }

  Value accumulate(const Op& reduction, Value total, OpValues& here) const {
    Value term = here.operand(reduction, reduction.reads[0]);
    if (reduction.reads.size() > 1) {
      const Value factor = here.operand(reduction, reduction.reads[1]);
      if (reduction.is_short_sum) return multiply_add(term, factor, total);
      term = term * factor;
    }
    term = widened_term(source_.program, reduction, term, total.type().scalar);
    return reduction.squares ? multiply_add(term, term, total)
                             : combine(reduction.prim, total, term, reduction.dtype);
  }

  /// Gives every member of the group the total of all.
  Value across_group(const Op& reduction, Value total) {
    if (group_ == 1) return total;
    const Value lane = member_ & (warp_threads - 1);
    for (int gap = warp_threads / 2; gap > 0; gap /= 2)
      total = combine(reduction.prim, total, builder_.exchange(total, lane ^ gap), reduction.dtype);
    // The lanes may differ in the sign of a zero.
    total = builder_.exchange(total, builder_.integer(0));
    if (group_ == warp_threads) return total;
    const Scalar scalar = total.type().scalar;
    const int warps = group_ / warp_threads;
    const Value of_warps = builder_.shared_memory(int64_t{warps} * bytes_of(scalar));
    builder_.only_if(equal(lane, 0), [&] {
      builder_.store(offset(of_warps, member_ / warp_threads, scalar), total);
    });
    builder_.barrier();
    total = builder_.load(of_warps, {scalar});
    for (int warp = 1; warp < warps; ++warp)
      total = combine(reduction.prim, total,
                      builder_.load(offset(of_warps, warp, scalar), {scalar}), reduction.dtype);
    builder_.barrier();
    return total;
  }

  /// Writes one step of a scan, and returns what the next step starts from.
  static Value scan(const Op& own, Value carried, OpValues& here) {
    const auto read = [&](const Read& from) {
      return convert(here.operand(own, from), carried.type().scalar);
    };
    if (own.reads.size() > 1) carried = carried * read(own.reads[0]);
    const Value result = carried + read(own.reads.back());
    here.update(own, cast(result, own.dtype, gpu_target()));
    return result;
  }

  /// A cumulative sum, 32 columns at a time.
  void emit_warp_scan(const std::vector<OpId>& ops, const OpValues& row) {
    const Op& own = op(ops.back());
    const Value columns = builder_.size(product(kernel_.columns)), zero = identity(own);
    builder_.fold(
        builder_.integer(0), columns, builder_.integer(warp_threads), {zero},
        [&](Value start, const Values& before) {
          const Value column = start + member_;
          // An idle lane repeats the last column, since its reads may be hoisted out of the branch.
          const Values at = builder_.coordinates(min(column, columns - 1), kernel_.columns);
          Value sum = builder_.when(column < columns, {zero}, [&] {
            OpValues here = row.at(at);
            for (const OpId id : std::span(ops).first(ops.size() - 1)) here.run(id);
            return Values{convert(here.operand(own, own.reads[0]), zero.type().scalar)};
          })[0];
          for (int gap = 1; gap < warp_threads; gap *= 2) {
            const Value earlier = builder_.exchange(sum, (member_ - gap) & (warp_threads - 1));
            sum = select(member_ >= gap, earlier + sum, sum);
          }
          sum = before[0] + sum;
          builder_.only_if(column < columns,
                           [&] { row.at(at).update(own, cast(sum, own.dtype, gpu_target())); });
          return Values{builder_.exchange(sum, builder_.integer(warp_threads - 1))};
        });
  }

  const KernelSource& source_;
  const Kernel& kernel_;
  std::map<OpId, int> stages_;
  int group_;
  LaunchBuilder builder_;
  Value member_, is_first_;
};

/// Whether a scatter has so few rows, and such long ones, that it pays to sort its indices.
bool suits_sorted_scatter(const KernelSource& source) {
  const Kernel& kernel = source.kernel;
  const Op& last = source.program.ops[kernel.ops.back()];
  const auto is_plain = [&](OpId id) {
    const Op& op = source.program.ops[id];
    return op.kind != OpKind::Reduce && kernel.is_wide(op);
  };
  return last.kind == OpKind::Update && last.reads.size() > 1 && kernel.columns.size() == 1 &&
         hint(kernel.columns[0]) >= 256 && hint(product(kernel.rows)) < ample_rows &&
         std::ranges::all_of(kernel.ops, is_plain);
}

/// Sorts the indices, and gives each run of equal ones to a thread. That takes the updates of an
/// element in their own order, as the CPU does, and needs no atomic operations.
void emit_sorted_scatter(const KernelSource& source) {
  const Kernel& kernel = source.kernel;
  const Op& update = source.program.ops[kernel.ops.back()];
  View indices = without_repeats(kernel.over_axes(update, update.reads[1].view).value_or(View()));
  indices.sizes.back() = kernel.columns[0];
  const SortedRows sorted(source, {update.reads[1].source, indices}, false);

  LaunchBuilder builder(source);
  Shape ranks_first = kernel.rows;
  ranks_first.insert_at(0, kernel.columns[0]);
  builder.for_each(ranks_first, 1, [&](const Values& index, Value) {
    const Values row(index.begin() + 1, index.end());
    const Value first = index[0], count = builder.size(kernel.columns[0]);
    const auto key_at = [&](Value rank) {
      return builder.load(sorted.entry(builder, row, rank), {});
    };
    const Value key = key_at(first), before = key_at(max(first - 1, 0));
    const Value starts_run = equal(first, 0) | ~equal(before, key);
    builder.repeat(first, select(starts_run, count, first), builder.integer(1), [&](Value rank) {
      const Value column =
          builder.load(offset(sorted.entry(builder, row, rank), 1, Scalar::I64), {});
      OpValues here = OpValues(builder, row).at({column});
      for (const OpId id : kernel.ops) here.run(id);
      builder.go_on_if(rank, equal(key_at(min(rank + 1, count - 1)), key));
    });
  });
  builder.finish_launch();
}

}  // namespace

void emit_row_kernel(KernelSource source) {
  if (source.kernel.rows.empty()) source.kernel.rows = 1;
  if (suits_sorted_scatter(source)) return emit_sorted_scatter(source);
  GpuRowKernel(source).emit();
}

}  // namespace gradfuse::detail::gpu
