#include "backends/cpu/kernels/kernel_builder.h"
#include "codegen/loop/conversions.h"

// Generates an argsort: a stable, bottom-up merge sort of each row, between two scratch buffers.
// Values become integer keys first, so that one comparison serves every dtype and both directions.

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;
using enum Scalar;

/// An integer that orders as the value does, with NaN last and the two zeros equal.
Value key_of(Value value) {
  if (!is_float(value.type().scalar)) return convert(value, I64);
  const Value magnitude = bitcast(compute(Opcode::Abs, convert(value, F64)), I64);
  const Value key = select(value < 0, compute(Opcode::Neg, magnitude), magnitude);
  return select(is_nan(value), like(key, INT64_MAX), key);
}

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

}  // namespace

KernelCode emit_sort(const KernelSource& source) {
  const OpId id = source.kernel.ops[0];
  const Op& op = source.program.ops[id];
  const Read& read = op.reads[0];
  const DType dtype = source.program.ops[read.source].dtype;
  KernelBuilder builder(source);
  const Value length = builder.size(op.space.back());
  const Value zero = builder.integer(0);
  const Value one = builder.integer(1);

  // A merge looks at one entry past the end.
  const Dim bytes = (op.space.back() + 1) * 2 * sizeof(int64_t);
  const Values buffers = {builder.reserve_scratch(bytes), builder.reserve_scratch(bytes)};
  const Value passes =
      builder.fold(zero, builder.integer(62), one, {zero}, [&](Value bit, const Values& count) {
        return Values{count[0] + convert_unsigned((one << bit) < length, I64)};
      })[0];

  builder.for_each_task(Shape(op.space.begin(), op.space.end() - 1), [&](const Values& row) {
    const auto element = [&](OpId of, const View& view, Value column) {
      Values index = row;
      index.push_back(column);
      return builder.address(builder.memory(of), source.program.ops[of].dtype, view, index);
    };
    builder.repeat(zero, length, one, [&](Value i) {
      const Value stored = builder.read(element(read.source, read.view, i), {memory_scalar(dtype)});
      const Value key = key_of(comparable(from_memory(stored, dtype, source.target), dtype));
      builder.store(entry_at(buffers[0], i), std::get<bool>(op.value) ? key ^ -1 : key);
      builder.store(offset(entry_at(buffers[0], i), 1, I64), i);
    });
    const Value sorted =
        builder.fold(zero, passes, one, buffers, [&](Value pass, const Values& both) {
          merge_runs(builder, both[0], both[1], one << pass, length);
          return Values{both[1], both[0]};
        })[0];
    builder.repeat(zero, length, one, [&](Value i) {
      builder.store(element(id, View::row_major(op.space), i),
                    builder.load(offset(entry_at(sorted, i), 1, I64), {I64}));
    });
  });
  return builder.finish_kernel(product(op.space) * info(Prim::ArgSort).cost);
}

}  // namespace gradfuse::detail::cpu
