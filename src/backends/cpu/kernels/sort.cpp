#include "backends/cpu/kernels/kernel_builder.h"
#include "codegen/loop/conversions.h"
#include "codegen/math/elements.h"

// Generates an argsort: a stable, bottom-up merge sort of each row, between two scratch buffers.
// Values become integer keys first, so that one comparison serves every dtype and both directions.
// If only the start of the order is wanted, most elements are only compared with a bound.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;
using enum Scalar;

// An entry is a key, and then the position that it came from.
constexpr Type entry{I64, 2};

Value entry_at(Value entries, Value index) { return offset(entries, index * 2, I64); }

/// Merges each two neighbouring runs of `width` sorted entries, without a branch to mispredict.
void merge_runs(Builder& builder, Value from, Value to, Value width, Value length) {
  builder.repeat(builder.integer(0), length, width * 2, [&](Value start) {
    const Value middle = min(start + width, length);
    const Value end = min(middle + width, length);
    builder.fold(
        start, end, builder.integer(1), {start, middle}, [&](Value out, const Values& next) {
          const auto key = [&](Value index) { return builder.load(entry_at(from, index), {I64}); };
          const Value left_key = key(next[0]);
          const Value second = (next[1] < end) & ((next[0] >= middle) | (key(next[1]) < left_key));
          const Value step = convert_unsigned(second, I64);
          builder.store(entry_at(to, out),
                        builder.load(entry_at(from, next[0] + (next[1] - next[0]) * step), entry));
          return Values{next[0] + (step ^ 1), next[1] + step};
        });
  });
}

/// Entries that a selection gathers, beyond twice those that it keeps, before it sorts them.
constexpr int64_t spare_entries = 64;
/// The elements that a selection tests at once.
constexpr int tested_together = 32;

class Sorter {
 public:
  explicit Sorter(const KernelSource& source)
      : source_(source),
        id_(source.kernel.ops[0]),
        op_(source.program.ops[id_]),
        read_(op_.reads[0]),
        dtype_(source.program.ops[read_.source].dtype),
        builder_(source) {}

  KernelCode emit() {
    const Dim &length = read_.view.sizes.back(), &count = op_.space.back();
    const bool selects = !same(length, count);
    // A merge looks at one entry past the end.
    const Dim entries = (selects ? count * 2 + spare_entries + tested_together : length) + 1;
    for (Value& buffer : buffers_) buffer = builder_.reserve_scratch(entries * 2 * sizeof(int64_t));
    builder_.for_each_task(Shape(op_.space.begin(), op_.space.end() - 1), [&](const Values& row) {
      const Value first = builder_.address(builder_.memory(read_.source), dtype_, read_.view, row);
      const Value sorted = selects ? select_first(first) : sort_all(first);
      const Value out =
          builder_.address(builder_.memory(id_), int64, View::row_major(op_.space), row);
      count_to(builder_.size(count), [&](Value i) {
        builder_.store(offset(out, i, I64),
                       builder_.load(offset(entry_at(sorted, i), 1, I64), {I64}));
      });
    });
    return builder_.finish_kernel(product(op_.space) * info(Prim::ArgSort).cost +
                                  product(read_.view.sizes));
  }

 private:
  void count_to(Value end, FunctionRef<void(Value)> body) {
    builder_.repeat(builder_.integer(0), end, builder_.integer(1), body);
  }

  /// The keys of `lanes` elements of a row, which include all that it has from `column` on.
  Value keys_at(Value row, Value column, int lanes = 1) {
    const Dim& stride = read_.view.strides.back();
    const Dim& length = read_.view.sizes.back();
    // The last vector of a long row overlaps the one before it, and so needs no mask.
    const bool is_whole = lanes == 1 || (!length.is_symbolic() && hint(length) >= lanes);
    if (is_whole && lanes > 1) column = min(column, hint(length) - lanes);
    const Value left = builder_.size(length) - column;
    const Type type{memory_scalar(dtype_), lanes};
    const bool gathers = lanes > 1 && !is(stride, 1);
    if (gathers) column = column + min(builder_.lane_index({I64, lanes}), left - 1);
    const Value stored = builder_.read(offset(row, column * builder_.size(stride), type.scalar),
                                       type, gathers || is_whole ? Value() : min(left, lanes));
    return sort_key(from_memory(stored, dtype_, source_.target), dtype_, std::get<bool>(op_.value));
  }

  void put(Value entries, Value index, Value key, Value position) {
    builder_.store(entry_at(entries, index), convert(key, I64));
    builder_.store(offset(entry_at(entries, index), 1, I64), position);
  }

  /// Sorts the entries in the first buffer. Returns the buffers, with the sorted one first.
  Values sort(const Values& buffers, Value count) {
    const Value zero = builder_.integer(0), one = builder_.integer(1);
    const Value passes =
        builder_.fold(zero, builder_.integer(62), one, {zero}, [&](Value bit, const Values&) {
          builder_.go_on_if(bit, (one << bit) < count);
          return Values{bit};
        })[0];
    return builder_.fold(zero, passes, one, buffers, [&](Value pass, const Values& both) {
      merge_runs(builder_, both[0], both[1], one << pass, count);
      return Values{both[1], both[0]};
    });
  }

  Value sort_all(Value row) {
    const Value length = builder_.size(op_.space.back());
    count_to(length, [&](Value i) { put(buffers_[0], i, keys_at(row, i), i); });
    return sort(buffers_, length)[0];
  }

  /// Gathers the elements whose keys are at most a bound. Whenever many have gathered, it sorts
  /// them and keeps the first ones, and the bound drops below the last of those.
  Value select_first(Value row) {
    const Value zero = builder_.integer(0), length = builder_.size(read_.view.sizes.back());
    const Value wanted = builder_.size(op_.space.back());
    const Scalar scalar = keys_at(row, zero).type().scalar;
    const Value highest = builder_.integer(scalar == I32 ? INT32_MAX : INT64_MAX, scalar);
    // The state is the two buffers, the entries so far, and the bound.
    const auto one_run = [&](Value column, const Values& before) {
      const Value passes = keys_at(row, column, tested_together) <= before[3];
      const Value end = min(column + tested_together, length);
      const Value any = compare(Opcode::NotEqual, builder_.emit(Opcode::Bitcast, {I32}, {passes}),
                                builder_.integer(0, I32));
      Values state = before;
      state[2] = builder_.fold(
          column, select(any, end, column), builder_.integer(1), {before[2]},
          [&](Value i, const Values& count) {
            put(before[0], count[0], keys_at(row, i), i);
            return Values{count[0] + convert_unsigned(keys_at(row, i) <= before[3], I64)};
          })[0];
      return builder_.when(
          (state[2] >= wanted * 2 + spare_entries) | equal(end, length), state, [&] {
            const Values both = sort({state[0], state[1]}, state[2]);
            const Value last =
                convert(builder_.load(entry_at(both[0], max(wanted - 1, 0)), {I64}), scalar);
            return Values{both[0], both[1], wanted, select(last > (highest ^ -1), last - 1, last)};
          });
    };
    return builder_.fold(zero, length, builder_.integer(tested_together),
                         {buffers_[0], buffers_[1], zero, highest}, one_run)[0];
  }

  const KernelSource& source_;
  OpId id_;
  const Op& op_;
  const Read& read_;
  DType dtype_;
  KernelBuilder builder_;
  Values buffers_ = Values(2);
};

}  // namespace

KernelCode emit_sort(const KernelSource& source) { return Sorter(source).emit(); }

}  // namespace gradfuse::detail::cpu
