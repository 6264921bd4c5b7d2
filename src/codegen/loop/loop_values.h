#pragma once

#include <concepts>

#include "codegen/loop/loop_ir.h"

/// Arithmetic on the loop IR's values, so that code generators read like the code they generate.
namespace gradfuse::detail::codegen::loop {

/// A value, or a number that takes the element type of the value beside it.
template <class T>
concept ValueOrNumber = std::same_as<T, Value> || std::is_arithmetic_v<T>;

template <ValueOrNumber T>
Value like(Value model, T term) {
  if constexpr (std::same_as<T, Value>) {
    return term;
  } else {
    const Scalar scalar = model.type().scalar;
    return is_float(scalar) ? model.builder->real(static_cast<double>(term), scalar)
                            : model.builder->integer(static_cast<int64_t>(term), scalar);
  }
}

Value compute(Opcode opcode, Value first, ValueOrNumber auto... rest) {
  return first.builder->lanewise(opcode, first.type().scalar, {first, like(first, rest)...});
}

inline Value compare(Opcode opcode, Value a, Value b) {
  return a.builder->lanewise(opcode, Scalar::Bool, {a, b});
}

Value operator+(Value a, ValueOrNumber auto b) { return compute(Opcode::Add, a, b); }
Value operator-(Value a, ValueOrNumber auto b) { return compute(Opcode::Sub, a, b); }
Value operator*(Value a, ValueOrNumber auto b) { return compute(Opcode::Mul, a, b); }
Value operator/(Value a, ValueOrNumber auto b) { return compute(Opcode::Div, a, b); }
Value operator%(Value a, ValueOrNumber auto b) { return a - a / b * b; }
Value operator&(Value a, ValueOrNumber auto b) { return compute(Opcode::And, a, b); }
Value operator|(Value a, ValueOrNumber auto b) { return compute(Opcode::Or, a, b); }
Value operator^(Value a, ValueOrNumber auto b) { return compute(Opcode::Xor, a, b); }
Value operator<<(Value a, ValueOrNumber auto b) { return compute(Opcode::ShiftLeft, a, b); }
Value operator>>(Value a, ValueOrNumber auto b) { return compute(Opcode::ShiftRight, a, b); }
Value operator<(Value a, ValueOrNumber auto b) { return compare(Opcode::Less, a, like(a, b)); }
Value operator<=(Value a, ValueOrNumber auto b) {
  return compare(Opcode::LessEqual, a, like(a, b));
}
Value operator>(Value a, ValueOrNumber auto b) { return like(a, b) < a; }
Value operator>=(Value a, ValueOrNumber auto b) { return like(a, b) <= a; }
Value equal(Value a, ValueOrNumber auto b) { return compare(Opcode::Equal, a, like(a, b)); }
inline Value is_nan(Value x) { return compare(Opcode::NotEqual, x, x); }
inline Value operator~(Value mask) { return mask ^ 1; }

Value select(Value condition, Value a, ValueOrNumber auto b) {
  return a.builder->lanewise(Opcode::Select, a.type().scalar, {condition, a, like(a, b)});
}

/// These give `a` if either is NaN.
Value min(Value a, ValueOrNumber auto b) {
  const Value other = like(a, b);
  if (a.constant() && other.constant()) return a.constant() < other.constant() ? a : other;
  return select(other < a, other, a);
}
Value max(Value a, ValueOrNumber auto b) { return select(a < b, like(a, b), a); }

Value multiply_add(Value a, ValueOrNumber auto b, ValueOrNumber auto c) {
  return is_float(a.type().scalar) ? compute(Opcode::MultiplyAdd, a, b, c) : a * b + c;
}

inline Value convert(Value x, Scalar scalar, Opcode opcode = Opcode::Convert) {
  return x.type().scalar == scalar ? x : x.builder->lanewise(opcode, scalar, {x});
}
inline Value convert_unsigned(Value x, Scalar scalar) {
  return convert(x, scalar, Opcode::ConvertUnsigned);
}
inline Value bitcast(Value x, Scalar scalar) { return convert(x, scalar, Opcode::Bitcast); }

/// Lane `i` of the result is lane `source(i)` of the vectors in `from`, laid end to end.
inline Value shuffle(const Values& from, int lanes, FunctionRef<int(int)> source) {
  SmallVector<int64_t, 1> sources;
  for (int lane = 0; lane < lanes; ++lane) sources.push_back(source(lane));
  return from[0].builder->emit(Opcode::Shuffle, {from[0].type().scalar, lanes}, from, sources);
}

/// The lanes of `a` and of `b` in turns.
inline Value interleave(Value a, Value b) {
  const int lanes = a.type().lanes;
  return shuffle({a, b}, 2 * lanes, [&](int lane) { return lane / 2 + lane % 2 * lanes; });
}

/// Transposes a square by swapping the off-diagonal blocks of ever smaller squares within it.
inline void transpose(Values& rows) {
  const auto lanes = static_cast<int>(rows.size());
  for (int block = lanes / 2; block > 0; block /= 2) {
    for (size_t upper = 0; upper < rows.size(); ++upper) {
      const size_t lower = upper | static_cast<size_t>(block);
      if (lower == upper) continue;
      const Values pair = {rows[upper], rows[lower]};
      rows[upper] =
          shuffle(pair, lanes, [&](int i) { return (i & block) ? lanes + i - block : i; });
      rows[lower] =
          shuffle(pair, lanes, [&](int i) { return (i & block) ? lanes + i : i + block; });
    }
  }
}

inline Value broadcast(Value x, int lanes) {
  return x.type().lanes == lanes ? x : shuffle({x}, lanes, [](int) { return 0; });
}

/// `value`, but `function(arguments...)` in the lanes where `rare` holds.
inline Value patched(Value value, Value rare, LibraryFunction function, Values arguments) {
  arguments.insert(arguments.begin(), {value, rare});
  for (Value& operand : arguments) operand = broadcast(operand, value.type().lanes);
  return value.builder->emit(Opcode::Library, value.type(), arguments,
                             {static_cast<int64_t>(function)});
}

/// The address `index` elements of `scalar` past `pointer`. Either may be a vector.
Value offset(Value pointer, ValueOrNumber auto index, Scalar scalar) {
  const Value count = like(pointer.builder->integer(0), index);
  if (count.constant() == 0) return pointer;
  const int lanes = std::max(pointer.type().lanes, count.type().lanes);
  return pointer.builder->emit(Opcode::Offset, {Scalar::Pointer, lanes}, {pointer, count},
                               {bytes_of(scalar)});
}

}  // namespace gradfuse::detail::codegen::loop
