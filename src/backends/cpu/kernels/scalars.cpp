// Generates the kernel for a `ScalarProgram`. Each step is one operation on a vector, whose lanes
// are consecutive examples. A long program is several functions, which pass values in scratch
// memory.

#include <algorithm>

#include "backends/cpu/kernels/kernel_builder.h"
#include "backends/cpu/kernels/scalar_order.h"
#include "codegen/loop/conversions.h"

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;

/// About how many instructions one task takes, so that its fixed cost is small beside them.
constexpr int64_t cost_of_scalar_task = 4096;

/// The places in scratch memory of the values that one part leaves for later ones.
class Slots {
 public:
  explicit Slots(const ScalarOrder& order)
      : slots_(order.scalars.steps.size()), bytes_(int64_t{8} * order.lanes) {
    std::vector<size_t> last_use(slots_.size());
    for (size_t part = 0; part < order.parts.size(); ++part) {
      for (const ScalarTask& task : order.parts[part]) {
        for (const StepId id : task.steps) {
          if (task.kind == ScalarTask::Kind::Store) {
            last_use[id] = part;
            continue;
          }
          for (const StepId operand : order.scalars.steps[id].operands) last_use[operand] = part;
        }
      }
    }
    std::vector<int64_t> free;
    std::vector<std::vector<int64_t>> freed_after(order.parts.size());
    for (size_t part = 0; part < order.parts.size(); ++part) {
      for (const ScalarTask& task : order.parts[part]) {
        for (const StepId id : task.steps) {
          if (task.kind == ScalarTask::Kind::Store || last_use[id] <= part) continue;
          if (free.empty()) free.push_back(std::exchange(total_bytes_, total_bytes_ + bytes_));
          slots_[id].offset = freed_after[last_use[id]].emplace_back(free.back());
          free.pop_back();
        }
      }
      free.insert(free.end(), freed_after[part].begin(), freed_after[part].end());
    }
  }

  struct Slot {
    /// Negative if no later part needs the value.
    int64_t offset = -1;
    /// Set once it has been stored. It is 1 if all examples have the same value.
    int lanes = 0;
  };
  Slot& operator[](StepId id) { return slots_[id]; }
  int64_t total_bytes() const { return total_bytes_; }

 private:
  std::vector<Slot> slots_;
  int64_t bytes_, total_bytes_ = 0;
};

/// Generates one part, for the vector of examples that starts at `first`.
class ScalarPart {
 public:
  ScalarPart(KernelBuilder& builder, const Target& target, const ScalarOrder& order, Slots& slots,
             Value scratch, Value first)
      : builder_(builder),
        target_(target),
        order_(order),
        slots_(slots),
        scratch_(scratch),
        first_(first),
        lanes_(order.lanes),
        active_(builder.active_lanes(first, builder.size(order.scalars.examples),
                                     order.scalars.examples, lanes_)) {}

  void emit(const std::vector<ScalarTask>& tasks) {
    for (const ScalarTask& task : tasks) {
      switch (task.kind) {
        case ScalarTask::Kind::Compute:
          define(task.steps[0], compute_step(step(task.steps[0])));
          break;
        case ScalarTask::Kind::Load: load(task); break;
        case ScalarTask::Kind::Store: store(task);
      }
    }
  }

 private:
  const ScalarStep& step(StepId id) const { return order_.scalars.steps[id]; }

  /// Inactive lanes repeat the last active one, so that every address is valid.
  Value example(Value lane) const { return first_ + (active_ ? min(lane, active_ - 1) : lane); }
  Value examples() { return example(builder_.lane_index({Scalar::I64, lanes_})); }

  Value address(const PortLayout& port, const Dim& element, DType dtype, Value example) {
    const Scalar scalar = memory_scalar(dtype);
    const Value start =
        offset(builder_.memory(port.memory), example * builder_.size(port.example_stride), scalar);
    return offset(start, builder_.size(element), scalar);
  }

  void define(StepId id, Value value) {
    values_[id] = value;
    Slots::Slot& slot = slots_[id];
    if (slot.offset < 0) return;
    slot.lanes = value.type().lanes;
    builder_.store(offset(scratch_, slot.offset, Scalar::I8),
                   to_memory(value, step(id).dtype, target_));
  }

  /// A value from memory is loaded again for each use. Keeping it would mostly mean spilling it.
  Value value(StepId id) {
    if (const auto known = values_.find(id); known != values_.end()) return known->second;
    const ScalarStep& own = step(id);
    const Scalar scalar = memory_scalar(own.dtype);
    if (own.kind == ScalarStep::Kind::Constant) return literal(builder_, own.value, own.dtype);
    if (own.kind == ScalarStep::Kind::Example) return examples();
    Value start;
    Type type{scalar, slots_[id].lanes};
    if (order_.is_repeated(id)) {
      const PortLayout& port = order_.inputs[own.input];
      start = address(port, port.offset_of(own.position), own.dtype, first_);
      type.lanes = is(port.example_stride, 0) ? 1 : lanes_;
      if (type.lanes > 1 && active_)
        return from_memory(builder_.read(start, type, active_), own.dtype, target_);
    } else {
      start = offset(scratch_, slots_[id].offset, Scalar::I8);
    }
    return from_memory(builder_.emit(Opcode::Reload, type, {start}), own.dtype, target_);
  }

  Value compute_step(const ScalarStep& own) {
    Values in;
    for (const StepId operand : own.operands) in.push_back(value(operand));
    if (own.kind == ScalarStep::Kind::MultiplyAdd) return multiply_add(in[0], in[1], in[2]);
    if (own.prim != Prim::CheckIndex)
      return builder_.map(own.prim, step(own.operands.back()).dtype, own.dtype, in);
    const Dim& bound = order_.scalars.checks[static_cast<size_t>(own.position)].bound;
    const Value bad = (in[0] < 0) | (in[0] >= builder_.size(bound));
    const bool has_idle_lanes = active_ && bad.type().lanes > 1;
    builder_.emit(
        Opcode::StoreFirst, in[0].type(),
        {builder_.report(static_cast<OpId>(own.position)), in[0],
         has_idle_lanes ? bad & KernelBuilder::lane_mask({.lanes = lanes_, .active = active_})
                        : bad});
    return select(bad, like(in[0], 0), in[0]);
  }

  static Value lane_of(Value vector, int lane) {
    return vector.type().lanes == 1 ? vector : shuffle({vector}, 1, [&](int) { return lane; });
  }

  void load(const ScalarTask& task) {
    const ScalarStep& head = step(task.steps[0]);
    const PortLayout& port = order_.inputs[head.input];
    const Scalar scalar = memory_scalar(head.dtype);
    const int count = static_cast<int>(task.steps.size());
    const bool fetches = head.kind == ScalarStep::Kind::Fetch;
    const auto start = [&](Value example, Value index) {
      const Value own = address(port, task.offset, head.dtype, example);
      return fetches ? offset(own, index * builder_.size(port.part.strides[head.axis]), scalar)
                     : own;
    };
    const Value index = fetches ? value(head.operands[0]) : Value();
    Values rows;
    if (count == 1) {
      const Value addresses = start(examples(), index);
      rows = {builder_.read(addresses, {scalar, addresses.type().lanes})};
    }
    for (int lane = 0; count > 1 && lane < lanes_; ++lane) {
      const Value row = builder_.read(
          start(example(builder_.integer(lane)), fetches ? lane_of(index, lane) : index),
          {scalar, count});
      rows.push_back(count == lanes_ ? row : shuffle({row}, lanes_, [&](int i) {
        return std::min(i, count - 1);
      }));
    }
    transpose(rows);
    for (size_t i = 0; i < task.steps.size(); ++i)
      define(task.steps[i], from_memory(rows[i], head.dtype, target_));
  }

  void store(const ScalarTask& task) {
    const PortLayout& port = order_.outputs[task.output];
    const DType dtype = step(task.steps[0]).dtype;
    const int count = static_cast<int>(task.steps.size());
    Values rows;
    for (const StepId id : task.steps)
      rows.push_back(broadcast(to_memory(value(id), dtype, target_), lanes_));
    if (is(port.example_stride, 1))
      return builder_.store(address(port, task.offset, dtype, first_), rows[0], active_);
    if (count > 1) {
      rows.resize(static_cast<size_t>(lanes_), rows.back());
      transpose(rows);
    }
    // An inactive lane writes where the last active one does, so it has to go first.
    for (int lane = lanes_; lane-- > 0;) {
      const Value row =
          count == 1 ? lane_of(rows[0], lane)
                     : shuffle({rows[static_cast<size_t>(lane)]}, count, [](int i) { return i; });
      builder_.store(address(port, task.offset, dtype, example(builder_.integer(lane))), row);
    }
  }

  KernelBuilder& builder_;
  const Target& target_;
  const ScalarOrder& order_;
  Slots& slots_;
  Value scratch_, first_;
  int lanes_;
  Value active_;
  std::unordered_map<StepId, Value> values_;
};

}  // namespace

KernelCode emit_scalars(const KernelSource& source) {
  const ScalarOrder order(source.program.ops[source.kernel.ops[0]], source.target);
  Slots slots(order);
  const auto scratch_in = [&](KernelBuilder& builder) {
    return slots.total_bytes() > 0 ? builder.reserve_scratch(slots.total_bytes()) : Value();
  };
  int64_t cost = 1;
  for (const std::vector<ScalarTask>& part : order.parts) {
    for (const ScalarTask& task : part)
      cost += task.kind == ScalarTask::Kind::Compute ? cost_of(order.scalars.steps[task.steps[0]])
                                                     : order.lanes;
  }
  const Dim& examples = order.scalars.examples;
  const int64_t block = std::max<int64_t>(cost_of_scalar_task / cost, 1) * order.lanes;
  KernelBuilder builder(source);
  const Value scratch = scratch_in(builder);
  builder.for_each_task(divide_up(examples, block), [&](const Values& task) {
    const Value begin = task[0] * block;
    builder.repeat(begin, min(begin + block, builder.size(examples)), builder.integer(order.lanes),
                   [&](Value first) {
                     if (order.parts.size() == 1)
                       return ScalarPart(builder, source.target, order, slots, scratch, first)
                           .emit(order.parts[0]);
                     for (const std::vector<ScalarTask>& tasks : order.parts) {
                       KernelBuilder own(source);
                       ScalarPart(own, source.target, order, slots, scratch_in(own),
                                  own.first_task())
                           .emit(tasks);
                       builder.call_part(own.finish_kernel(0), first);
                     }
                   });
  });
  return builder.finish_kernel(divide_up(examples, order.lanes) * cost);
}

}  // namespace gradfuse::detail::cpu
