#include <algorithm>

#include "backends/gpu/kernels/op_values.h"
#include "backends/gpu/kernels/tiles.h"

// Generates matrix products and convolutions. A block takes one tile of the result through the
// depth, with its operands in shared memory. Small matrices get a thread for each element instead.
// If there are too few of either to keep a GPU busy, the depth is cut into parts, whose sums a
// second launch adds up in order.

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

/// A large GPU runs about this many blocks at once.
constexpr int64_t ample_blocks = 256;
constexpr int64_t least_part = 512, most_parts = 256;

class GpuContraction {
 public:
  explicit GpuContraction(const KernelSource& source)
      : source_(source),
        id_(source.kernel.contraction.value_or(0)),
        op_(source.program.ops[id_]),
        row_axis_(op_.space.size() - 2),
        depth_(op_.reads[1].view.sizes[row_axis_]),
        scalar_(register_scalar(op_.dtype)),
        tiling_(source.program.ops[op_.reads[0].source].dtype,
                hint(product(tiles_of(128))) >= ample_blocks / 2 &&
                    std::min(hint(side(0)), hint(side(1))) > 64),
        by_tiles_(hint(side(0)) * hint(side(1)) > 256 && hint(depth_) >= 8) {
    const int64_t blocks = by_tiles_ ? hint(product(tiles_of(tiling_.side)))
                                     : hint(product(op_.space)) / block_threads;
    parts_ = std::clamp<int64_t>(
        std::min(ample_blocks / std::max<int64_t>(blocks, 1), hint(depth_) / least_part), 1,
        most_parts);
  }

  void emit() {
    if (parts_ > 1) source_.code.scratch_bytes = product(op_.space) * parts_ * bytes_of(scalar_);
    LaunchBuilder builder(source_);
    Shape tasks = by_tiles_ ? tiles_of(tiling_.side) : op_.space;
    tasks.insert_at(0, parts_);
    builder.for_each(tasks, by_tiles_ ? block_threads : 1, [&](const Values& task, Value thread) {
      const Value length = builder.size(divide_up(depth_, parts_)), begin = task[0] * length;
      const Task own{builder, task[0], Values(task.begin() + 1, task.end()), begin,
                     min(begin + length, builder.size(depth_))};
      by_tiles_ ? emit_tile(own, thread) : emit_element(own);
    });
    builder.finish_launch();
    if (parts_ > 1) add_up_parts();
  }

 private:
  struct Task {
    LaunchBuilder& builder;
    Value part;
    /// In the result, counted in tiles along the last two axes if there are tiles.
    Values index;
    /// Its range of the depth.
    Value begin, end;
  };

  /// The result's rows for operand 0, and its columns for operand 1.
  const Dim& side(size_t operand) const { return op_.space[row_axis_ + operand]; }

  Shape tiles_of(int64_t length) const {
    Shape counts = op_.space;
    for (size_t i = 0; i < 2; ++i) counts[row_axis_ + i] = divide_up(side(i), length);
    return counts;
  }

  Value zero(Builder& builder) const { return literal(builder, false, op_.dtype); }

  /// An element of an operand as it is in memory. `across` is its row or column of the result.
  Value element(const Task& task, size_t operand, Value across, Value step) const {
    LaunchBuilder& builder = task.builder;
    const Read& read = op_.reads[operand];
    const Scalar scalar = memory_scalar(tiling_.dtype);
    Values index = task.index;
    index[row_axis_ + operand] = across;
    index[row_axis_ + 1 - operand] = step;
    Value address = builder.address(read.source, read.view, index);
    for (size_t table = 2; operand == 0 && table < op_.reads.size(); ++table) {
      const Value entry = offset(builder.memory(op_.reads[table].source),
                                 index[row_axis_ + table - 2], Scalar::I64);
      // A symbolic depth may be 0, and so its table must not be read outside the loop.
      address =
          offset(address, table == 2 ? builder.read(entry, {}) : builder.load(entry, {}), scalar);
    }
    return builder.load(address, {scalar});
  }

  void emit_element(const Task& task) const {
    LaunchBuilder& builder = task.builder;
    const Value sum = builder.fold(
        task.begin, task.end, builder.integer(1), {zero(builder)},
        [&](Value step, const Values& so_far) {
          Values factors;
          for (size_t i = 0; i < 2; ++i)
            factors.push_back(from_memory(element(task, i, task.index[row_axis_ + i], step),
                                          tiling_.dtype, gpu_target()));
          return Values{multiply_add(factors[0], factors[1], so_far[0])};
        })[0];
    deliver(task, task.index, sum);
  }

  /// The elements of an operand's tile that a thread copies, as their row or column and their step.
  /// Neighbouring threads take neighbours in memory.
  std::vector<std::array<Value, 2>> copied_by(Value thread, size_t operand) const {
    const bool along_depth = (operand == 0 && op_.reads.size() > 2) ||
                             is(op_.reads[operand].view.strides[row_axis_ + 1 - operand], 1);
    const int run = along_depth ? tiling_.depth : tiling_.side;
    std::vector<std::array<Value, 2>> places;
    for (int first = 0; first < tiling_.side * tiling_.depth; first += block_threads) {
      const Value inner = thread & (run - 1), outer = thread / run + first / run;
      places.push_back(along_depth ? std::array{outer, inner} : std::array{inner, outer});
    }
    return places;
  }

  /// Loads the thread's share of both tiles at `start`, which is padded with zeros along the depth.
  /// Past the last row or column it repeats that one, whose sums are dropped.
  Values load_tiles(const Task& task, Value thread, Value start) const {
    Values loaded;
    for (size_t operand = 0; operand < 2; ++operand) {
      const Value first = task.index[row_axis_ + operand] * tiling_.side;
      for (const auto& [across, step] : copied_by(thread, operand)) {
        const Value found =
            element(task, operand, min(first + across, task.builder.size(side(operand) - 1)),
                    min(start + step, task.end - 1));
        loaded.push_back(select(start + step < task.end, found, 0));
      }
    }
    return loaded;
  }

  void emit_tile(const Task& task, Value thread) const {
    LaunchBuilder& builder = task.builder;
    const Scalar scalar = memory_scalar(tiling_.dtype);
    const int64_t bytes = tiling_.elements() * bytes_of(scalar);
    const std::array tiles = {builder.shared_memory(bytes), builder.shared_memory(bytes)};
    const std::vector<std::array<Value, 2>> owned = tiling_.owned_by(thread);
    // The state is the sums, and then the next tiles, which are loaded during each multiplication.
    const auto step = [&](Value start, const Values& state) {
      auto next = state.begin() + std::ssize(owned);
      const Values sums(state.begin(), next);
      for (size_t operand = 0; operand < 2; ++operand) {
        for (const auto& [across, within] : copied_by(thread, operand))
          builder.store(offset(tiles[operand], tiling_.position(across, within), scalar), *next++);
      }
      builder.barrier();
      const Values coming = load_tiles(task, thread, start + tiling_.depth);
      Values after = tiling_.multiply(tiles, thread, sums);
      builder.barrier();
      after.insert(after.end(), coming.begin(), coming.end());
      return after;
    };
    const Values zeros(owned.size(), zero(builder));
    const Values sums = builder.when(task.begin < task.end, zeros, [&] {
      Values state = zeros;
      std::ranges::copy(load_tiles(task, thread, task.begin), std::back_inserter(state));
      state = builder.fold(task.begin, task.end, builder.integer(tiling_.depth), state, step);
      state.resize(owned.size());
      return state;
    });
    for (size_t i = 0; i < owned.size(); ++i) deliver_from_tile(task, owned[i], sums[i]);
  }

  void deliver_from_tile(const Task& task, const std::array<Value, 2>& within, Value sum) const {
    LaunchBuilder& builder = task.builder;
    Values index = task.index;
    Value is_inside;
    for (size_t i = 0; i < 2; ++i) {
      Value& own = index[row_axis_ + i];
      own = own * tiling_.side + within[i];
      if (divide_exactly(side(i), tiling_.side)) continue;
      const Value fits = own < builder.size(side(i));
      is_inside = is_inside ? is_inside & fits : fits;
      // The epilogue's reads may be hoisted out of the branch.
      own = min(own, builder.size(side(i) - 1));
    }
    if (!is_inside) return deliver(task, index, sum);
    builder.only_if(is_inside, [&] { deliver(task, index, sum); });
  }

  Value partial_sum(LaunchBuilder& builder, Value part, const Values& index) const {
    const Value within = builder.position(View::row_major(op_.space), index);
    return offset(builder.scratch(), part * builder.size(product(op_.space)) + within, scalar_);
  }

  void deliver(const Task& task, const Values& index, Value sum) const {
    if (parts_ == 1) return emit_epilogue(task.builder, index, sum);
    task.builder.store(partial_sum(task.builder, task.part, index), sum);
  }

  void add_up_parts() const {
    LaunchBuilder builder(source_);
    builder.for_each(op_.space, 1, [&](const Values& index, Value) {
      const Value sum = builder.fold(
          builder.integer(0), builder.integer(parts_), builder.integer(1), {zero(builder)},
          [&](Value part, const Values& so_far) {
            return Values{so_far[0] + builder.load(partial_sum(builder, part, index), {scalar_})};
          })[0];
      emit_epilogue(builder, index, sum);
    });
    builder.finish_launch();
  }

  /// Fusion may have split the result's rows into further axes.
  void emit_epilogue(LaunchBuilder& builder, Values index, Value sum) const {
    if (const Shape& axes = source_.kernel.rows; !same(axes, op_.space)) {
      const Value column = index.back();
      const Value row =
          builder.position(View::row_major(Shape(op_.space.begin(), op_.space.end() - 1)), index);
      index = builder.coordinates(row, Shape(axes.begin(), axes.end() - 1));
      index.push_back(column);
    }
    OpValues here(builder, std::move(index));
    here.define(id_, sum);
    for (const OpId id : source_.kernel.ops) {
      if (id != id_) here.run(id);
    }
  }

  const KernelSource& source_;
  OpId id_;
  const Op& op_;
  size_t row_axis_;
  Dim depth_;
  Scalar scalar_;
  Tiling tiling_;
  bool by_tiles_;
  int64_t parts_ = 1;
};

}  // namespace

void emit_contraction(const KernelSource& source) { GpuContraction(source).emit(); }

}  // namespace gradfuse::detail::gpu
