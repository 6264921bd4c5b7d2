#include "backends/gpu/kernels/launch_builder.h"

#include <algorithm>

#include "backends/gpu/ptx/ptx.h"
#include "core/diagnostics.h"
#include "platform/mutex.h"

namespace gradfuse::detail::gpu {

using namespace loop;

const Target& gpu_target() {
  static constinit Lazy<Target> target;
  return target.get([] {
    return Target{
        .triple = "nvptx64", .cpu = "sm_80", .fused_multiply_add = true, .converts_float16 = true};
  });
}

LaunchBuilder::LaunchBuilder(const KernelSource& source, int threads)
    : Builder({}), source_(source), threads_(threads) {
  // The launch in which a check fails runs to its end, so all of a block reach its barriers.
  const Value serial = parameter({LaunchArgument::Kind::Serial});
  only_if(serial > 0, [&] {
    const Value failed = emit(Opcode::Reload, {}, {report(offsetof(Report, launch))});
    exit_if((failed > 0) & (failed < serial));
  });
}

Value LaunchBuilder::parameter(const LaunchArgument& argument) {
  using enum LaunchArgument::Kind;
  const auto position = std::ranges::find(arguments_, argument) - arguments_.begin();
  const bool is_pointer =
      argument.kind == Memory || argument.kind == Scratch || argument.kind == Report;
  const Scalar scalar = is_pointer ? Scalar::Pointer : Scalar::I64;
  if (position == std::ssize(arguments_)) {
    arguments_.push_back(argument);
    parameters_.push_back(scalar);
  }
  return emit(Opcode::Argument, {scalar}, {}, {position});
}

Value LaunchBuilder::size(const Dim& size) {
  return size.is_symbolic() ? size_argument(size) : integer(hint(size));
}

Values LaunchBuilder::sizes(const Shape& shape) {
  Values values;
  for (const Dim& each : shape) values.push_back(size(each));
  return values;
}

Value LaunchBuilder::size_argument(const Dim& size) {
  return parameter({LaunchArgument::Kind::Size, source_.sizes.slot(size)});
}

Value LaunchBuilder::report(size_t field) {
  return offset(parameter({LaunchArgument::Kind::Report}), field, Scalar::I8);
}

Value LaunchBuilder::shared_memory(int64_t bytes) {
  return emit(Opcode::SharedMemory, {Scalar::Pointer}, {}, {shared_count_++, bytes});
}

Value LaunchBuilder::place(ThreadPlace which) {
  return convert_unsigned(emit(Opcode::Place, {Scalar::I32}, {}, {static_cast<int64_t>(which)}),
                          Scalar::I64);
}

Value LaunchBuilder::exchange(Value value, Value lane) {
  return emit(Opcode::Exchange, value.type(), {value, convert(lane, Scalar::I32)});
}

void LaunchBuilder::only_if(Value condition, FunctionRef<void()> body) {
  when(condition, {}, [&] {
    body();
    return Values();
  });
}

void LaunchBuilder::for_each(const Shape& shape, int group,
                             FunctionRef<void(const Values&, Value)> body) {
  const int groups = threads_ / group;
  const Dim count = product(shape);
  blocks_ = divide_up(count, groups);
  const Value thread = place(ThreadPlace::ThreadInBlock), block = place(ThreadPlace::Block);
  repeat(groups == 1 ? block : block * groups + thread / group, size(count),
         place(ThreadPlace::BlockCount) * groups, [&](Value flat) {
           body(coordinates(flat, shape), group == 1 ? integer(0) : thread & (group - 1));
         });
}

Values LaunchBuilder::coordinates(Value flat, const Shape& shape) {
  // A GPU divides 32 bits several times as quickly as 64.
  const Dim count = product(shape);
  const bool is_narrow = !count.is_symbolic() && hint(count) <= INT32_MAX;
  const auto first = static_cast<size_t>(
      std::ranges::find_if(shape, [](const Dim& each) { return !is(each, 1); }) - shape.begin());
  Values index(shape.size(), integer(0));
  for (size_t axis = shape.size(); axis-- > first + 1;) {
    if (is(shape[axis], 1)) continue;
    const Value length = size(shape[axis]);
    const Value rest =
        is_narrow && !flat.constant()
            ? convert_unsigned(convert(flat, Scalar::I32) / integer(hint(shape[axis]), Scalar::I32),
                               Scalar::I64)
            : flat / length;
    index[axis] = flat - rest * length;
    flat = rest;
  }
  if (first < shape.size()) index[first] = flat;
  return index;
}

Value LaunchBuilder::position(const View& view, const Values& index) {
  Value total = size(view.offset);
  for (size_t axis = 0; axis < view.sizes.size(); ++axis)
    total = total + index[axis] * size(view.strides[axis]);
  return total;
}

Value LaunchBuilder::address(OpId op, const View& view, const Values& index) {
  return offset(memory(op), position(view, index), memory_scalar(source_.program.ops[op].dtype));
}

Value LaunchBuilder::load_element(Value pointer, DType dtype, bool changes) {
  const Type type{memory_scalar(dtype)};
  return from_memory(changes ? load(pointer, type) : read(pointer, type), dtype, gpu_target());
}

void LaunchBuilder::store_element(Value pointer, DType dtype, Value value) {
  store(pointer, to_memory(value, dtype, gpu_target()));
}

Value LaunchBuilder::check(Value value, Value bound, const KernelCheck& check) {
  const Value number = integer(std::ssize(source_.code.checks));
  source_.code.checks.push_back(check);
  const Value is_bad = (value < 0) | (value >= bound);
  only_if(is_bad, [&] {
    const Value earlier =
        emit(Opcode::AtomicMax, {},
             {report(offsetof(Report, launch)), parameter({LaunchArgument::Kind::Serial})});
    // Only the first thread to fail says why.
    only_if(equal(earlier, 0), [&] {
      store(report(offsetof(Report, check)), number);
      store(report(offsetof(Report, value)), value);
      store(report(offsetof(Report, bound)), bound);
    });
  });
  return is_bad;
}

Launch& LaunchBuilder::finish_launch() {
  Function function = finish();
  function.parameters = parameters_;
  std::string ptx = to_ptx(function, threads_);
  if (logs(LogTopic::Llvm)) write_log(ptx);
  source_.code.launches.push_back(
      {std::move(ptx), source_.sizes.slot(blocks_), threads_, arguments_});
  return source_.code.launches.back();
}

}  // namespace gradfuse::detail::gpu
