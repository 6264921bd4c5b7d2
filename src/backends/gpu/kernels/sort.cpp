#include "backends/gpu/kernels/sort.h"

#include "codegen/math/elements.h"

// A merge sort with a thread for each element, which finds out where that element goes. In the
// first launch it counts the smaller ones in a short run. Each later launch merges pairs of runs
// from one buffer into the other, and there a thread searches the other run of its pair.

namespace gradfuse::detail::gpu {

using namespace loop;

namespace {

constexpr int64_t first_run = 64;

void put_entry(Value entry, Value key, Value position) {
  entry.builder->store(entry, key);
  entry.builder->store(offset(entry, 1, Scalar::I64), position);
}

}  // namespace

SortedRows::SortedRows(const KernelSource& source, const Read& rows, bool is_descending)
    : source_(source), shape_(rows.view.sizes) {
  const bool merges = shape_.back().is_symbolic() || hint(shape_.back()) > first_run;
  source.code.scratch_bytes = product(shape_) * (merges ? 32 : 16);
  sort_runs(rows, is_descending);
  if (merges) merge_runs();
}

Value SortedRows::entry_in(LaunchBuilder& builder, Value round, Values index, Value rank) const {
  index.resize(shape_.size());
  index.back() = rank;
  // A row that is broadcast is sorted once.
  View view = View::row_major(shape_);
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    if (is(shape_[axis], 1)) view.strides[axis] = 0;
  }
  const Value flat = builder.position(view, index);
  return offset(builder.scratch(), ((round & 1) * builder.size(product(shape_)) + flat) * 2,
                Scalar::I64);
}

Value SortedRows::entry(LaunchBuilder& builder, const Values& index, Value rank) const {
  return entry_in(builder, builder.round(), index, rank);
}

void SortedRows::sort_runs(const Read& rows, bool is_descending) const {
  LaunchBuilder builder(source_);
  const DType dtype = source_.program.ops[rows.source].dtype;
  builder.for_each(shape_, 1, [&](const Values& index, Value) {
    const auto key_at = [&](Value position) {
      Values other = index;
      other.back() = position;
      const Value value =
          builder.load_element(builder.address(rows.source, rows.view, other), dtype);
      return convert(sort_key(value, dtype, is_descending), Scalar::I64);
    };
    const Value own = index.back(), key = key_at(own), start = own & -first_run;
    const Value end = min(start + first_run, builder.size(shape_.back()));
    const Value rank =
        builder.fold(start, end, builder.integer(1), {start}, [&](Value i, const Values& so_far) {
          const Value is_before = (key_at(i) < key) | (equal(key_at(i), key) & (i < own));
          return Values{so_far[0] + convert_unsigned(is_before, Scalar::I64)};
        })[0];
    put_entry(entry_in(builder, builder.integer(0), index, rank), key, own);
  });
  builder.finish_launch();
}

void SortedRows::merge_runs() const {
  LaunchBuilder builder(source_);
  builder.for_each(shape_, 1, [&](const Values& index, Value) {
    const Value width = builder.integer(first_run) << builder.round();
    const Value own = index.back(), length = builder.size(shape_.back());
    const Value from = entry(builder, index, own), key = builder.load(from, {});
    const Value start = own & compute(Opcode::Neg, width);
    const Value other = min(start ^ width, length), is_second = other < start;
    const Values range = {other, min(other + width, length)};
    const Value steps = select(range[0] < range[1], builder.integer(64), 0);
    const Value found = builder.fold(
        builder.integer(0), steps, builder.integer(1), range, [&](Value step, const Values& ends) {
          const Value middle = (ends[0] + ends[1]) >> 1;
          const Value theirs = builder.load(entry(builder, index, middle), {});
          // Of equal keys, those of the first run come first.
          const Value is_before = (theirs < key) | (equal(theirs, key) & is_second);
          Values next = {select(is_before, middle + 1, ends[0]),
                         select(is_before, ends[1], middle)};
          builder.go_on_if(step, next[0] < next[1]);
          return next;
        })[0];
    const Value rank = min(start, other) + (own - start) + (found - other);
    put_entry(entry_in(builder, builder.round() + 1, index, rank), key,
              builder.load(offset(from, 1, Scalar::I64), {}));
  });
  builder.finish_launch().doubles_up_to = source_.sizes.slot(divide_up(shape_.back(), first_run));
}

void emit_sort(const KernelSource& source) {
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const SortedRows sorted(source, op.reads[0], std::get<bool>(op.value));
  LaunchBuilder builder(source);
  builder.for_each(op.space, 1, [&](const Values& index, Value) {
    const Value position =
        builder.load(offset(sorted.entry(builder, index, index.back()), 1, Scalar::I64), {});
    builder.store(builder.address(id, View::row_major(op.space), index), position);
  });
  builder.finish_launch();
}

}  // namespace gradfuse::detail::gpu
