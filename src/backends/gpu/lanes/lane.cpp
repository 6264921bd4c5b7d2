#include "backends/gpu/lanes/lane.h"

#include "backends/gpu/lanes/suitability.h"
#include "codegen/loop/size_values.h"

namespace gradfuse::detail::gpu {

using namespace loop;

ElementAt in_slice(ElementAt whole, Value step) {
  return [whole = std::move(whole), step](Values index) {
    index.insert(index.begin(), step);
    return whole(index);
  };
}

Value Lane::size(const Dim& size) const { return SizeValues(builder_, symbols_, lengths_)(size); }

Value Lane::flat_position(const Shape& shape, const Values& index) const {
  Value flat = builder_.integer(0);
  for (size_t axis = 0; axis < shape.size(); ++axis) flat = flat * size(shape[axis]) + index[axis];
  return flat;
}

Values Lane::coordinates(Value flat, const Shape& shape) const {
  Values index(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    const Value rest = axis == 0 ? builder_.integer(0) : flat / size(shape[axis]);
    index[axis] = is(shape[axis], 1) ? builder_.integer(0) : flat - rest * size(shape[axis]);
    flat = rest;
  }
  return index;
}

void Lane::with_length(const Dim& symbol, Value length, FunctionRef<void()> body) {
  std::optional<Dim>& capacity = builder_.source().code.capacity;
  if (!capacity) capacity = make_symbol(hint(symbol));
  const Value has_no_room = length > builder_.round();
  builder_.only_if(has_no_room, [&] {
    builder_.emit(Opcode::AtomicMax, {}, {builder_.report(offsetof(Report, needed)), length});
  });
  builder_.exit_if(has_no_room);
  at_capacity_.bind(symbol, *capacity);
  symbols_.push_back(symbol);
  lengths_.push_back(length);
  body();
  symbols_.pop_back();
  lengths_.pop_back();
}

Value Lane::checked(Value value, const Dim& bound, const KernelCheck& check) {
  const Value limit = size(bound);
  if (value.constant() >= 0 && value.constant() < limit.constant()) return value;
  const Value is_bad = builder_.check(value, limit, check);
  builder_.exit_if(is_bad);
  // A read may be hoisted above the exit.
  return select(is_bad, like(value, 0), value);
}

LaneMemory Lane::reserve(const TensorType& type) {
  return {type, in_slice(reserve_stacks(1, {&type, 1})[0].address, builder_.integer(0))};
}

std::vector<LaneMemory> Lane::reserve_stacks(const Dim& length, std::span<const TensorType> types) {
  const std::optional<Dim>& capacity = builder_.source().code.capacity;
  const auto of_warp = [&](const Dim& bytes) {
    return SizeValues(builder_, capacity ? Shape(*capacity) : Shape(),
                      {builder_.round()})(at_capacity_(bytes) * warp_threads);
  };
  Dim record = 0;
  for (const TensorType& type : types) record = record + type.numel() * itemsize(type.dtype);
  // A warp's bytes are a multiple of 32, so each start is aligned.
  const Value start = offset(builder_.scratch(),
                             of_warp(reserved_bytes_) * builder_.place(ThreadPlace::BlockCount) +
                                 of_warp(record * length) * builder_.place(ThreadPlace::Block),
                             Scalar::I8);
  const Value stride = of_warp(record), thread = builder_.place(ThreadPlace::ThreadInBlock);
  reserved_bytes_ = reserved_bytes_ + at_capacity_(record * length);

  std::vector<LaneMemory> stacks;
  Dim before = 0;
  for (const TensorType& type : types) {
    const Scalar scalar = memory_scalar(type.dtype);
    const Value own = offset(start, thread, scalar), field = of_warp(before);
    stacks.push_back({type, [=, this](const Values& index) {
                        const Value step = offset(own, index[0] * stride, Scalar::I8);
                        const Value flat =
                            flat_position(type.shape, Values(index.begin() + 1, index.end()));
                        return offset(offset(step, field, Scalar::I8), flat * warp_threads, scalar);
                      }});
    stacks.back().type.shape.insert_at(0, length);
    before = before + type.numel() * itemsize(type.dtype);
  }
  return stacks;
}

void Lane::for_each(const TensorType& type, FunctionRef<void(const Values&)> body) {
  const auto visit = [&](Value flat) { body(coordinates(flat, type.shape)); };
  if (!fits_registers(type))
    return builder_.repeat(builder_.integer(0), size(type.numel()), builder_.integer(1), visit);
  for (int64_t flat = 0; flat < hint(type.numel()); ++flat) visit(builder_.integer(flat));
}

void Lane::store(const LaneTensor& value, const LaneMemory& memory) {
  auto next = value.registers.begin();
  for_each(value.type, [&](const Values& index) {
    const Value element = value.registers.empty() ? value.element(index) : *next++;
    builder_.store_element(memory.address(index), value.type.dtype, element);
  });
}

LaneTensor Lane::in(const LaneMemory& memory, bool changes) {
  LaneTensor tensor{memory.type, {}, [=, this](const Values& index) {
                      return builder_.load_element(memory.address(index), memory.type.dtype,
                                                   changes);
                    }};
  if (fits_registers(tensor.type)) tensor.registers = settled(tensor).registers;
  return tensor;
}

LaneTensor Lane::settled(const LaneTensor& value) {
  if (!value.registers.empty()) return value;
  if (fits_registers(value.type)) {
    LaneTensor held{value.type};
    for_each(value.type,
             [&](const Values& index) { held.registers.push_back(value.element(index)); });
    return held;
  }
  const LaneMemory memory = reserve(value.type);
  store(value, memory);
  return in(memory);
}

ElementAt Lane::addressable(const LaneTensor& value) {
  constexpr size_t most_choices = 8;
  if (value.element) return value.element;
  if (value.registers.size() > most_choices) {
    const LaneMemory memory = reserve(value.type);
    store(value, memory);
    return [=, this](const Values& index) {
      return builder_.load_element(memory.address(index), memory.type.dtype, /*changes=*/true);
    };
  }
  return [=, this](const Values& index) {
    const Value flat = flat_position(value.type.shape, index);
    if (const std::optional<int64_t> known = flat.constant())
      return value.registers[static_cast<size_t>(*known)];
    Value chosen = value.registers[0];
    for (size_t i = 1; i < value.registers.size(); ++i)
      chosen = select(equal(flat, i), value.registers[i], chosen);
    return chosen;
  };
}

}  // namespace gradfuse::detail::gpu
