#include "backends/gpu/ptx/writer.h"

#include <bit>

namespace gradfuse::detail::gpu {
namespace {

using loop::Opcode;
using loop::Scalar;

constexpr std::array<const char*, 4> register_types = {"pred", "b16", "b32", "b64"};
constexpr std::string_view register_letters = "phrd";

size_t register_class(Scalar scalar) {
  return scalar == Scalar::Bool ? 0 : scalar == Scalar::F16 ? 1 : bytes_of(scalar) < 8 ? 2 : 3;
}

const char* register_type(Scalar scalar) { return register_types[register_class(scalar)]; }

std::string instruction_name(Opcode opcode, Scalar scalar) {
  const bool real = is_float(scalar);
  const auto typed = [&](const char* name, char kind) { return name + ptx_type(scalar, kind); };
  const auto on_bits = [&](const char* name) { return name + std::string(register_type(scalar)); };
  if (bytes_of(scalar) < 4 && (opcode < Opcode::And || opcode > Opcode::Xor))
    fail("internal error: a GPU has no arithmetic on fewer than 32 bits");
  switch (opcode) {
    case Opcode::Add: return typed(real ? "add.rn." : "add.", 's');
    case Opcode::Sub: return typed(real ? "sub.rn." : "sub.", 's');
    case Opcode::Mul: return typed(real ? "mul.rn." : "mul.lo.", 's');
    case Opcode::Div: return typed(real ? "div.rn." : "div.", 'u');
    case Opcode::Neg: return typed("neg.", 's');
    case Opcode::Abs: return typed("abs.", 's');
    case Opcode::Sqrt: return typed("sqrt.rn.", 's');
    case Opcode::MultiplyAdd: return typed("fma.rn.", 's');
    case Opcode::And: return on_bits("and.");
    case Opcode::Or: return on_bits("or.");
    case Opcode::Xor: return on_bits("xor.");
    case Opcode::ShiftLeft: return on_bits("shl.");
    case Opcode::ShiftRight: return typed("shr.", 'u');
    case Opcode::ShiftRightSigned: return typed("shr.", 's');
    case Opcode::Equal: return typed("setp.eq.", 's');
    case Opcode::NotEqual: return typed(real ? "setp.neu." : "setp.ne.", 's');
    case Opcode::Less: return typed("setp.lt.", 's');
    case Opcode::LessEqual: return typed("setp.le.", 's');
    default: fail("internal error: opcode {} has no PTX", static_cast<int>(opcode));
  }
}

}  // namespace

std::string ptx_type(Scalar scalar, char kind) {
  return fmt::format("{}{}", is_float(scalar) ? 'f' : kind, 8 * bytes_of(scalar));
}

Register PtxWriter::fresh(Scalar scalar) {
  const size_t kind = register_class(scalar);
  return {fmt::format("%{}{}", register_letters[kind], counts_[kind]++), scalar};
}

Register PtxWriter::emit(const std::string& name, Scalar result, std::span<const Register> in) {
  Register out = fresh(result);
  line("{} {}, {}", name, out, comma_list(in));
  return out;
}

void PtxWriter::move(const Register& to, const Register& from) {
  line("mov.{} {}, {}", register_type(to.scalar), to, from);
}

Register PtxWriter::copy(const Register& from) {
  Register to = fresh(from.scalar);
  move(to, from);
  return to;
}

Register PtxWriter::constant(Scalar scalar, int64_t bits) {
  auto pattern = static_cast<uint64_t>(bits);
  if (scalar == Scalar::F32)
    pattern = std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(bits)));
  if (bytes_of(scalar) < 8) pattern &= scalar == Scalar::Bool ? 1 : UINT32_MAX;
  return copy({fmt::format("{:#x}", pattern), scalar});
}

Register PtxWriter::convert(const Register& from, Scalar to, bool with_sign) {
  const char kind = with_sign ? 's' : 'u';
  if (from.scalar == Scalar::Bool) {
    const Register number = compute(
        Opcode::Select,
        std::array{from, constant(Scalar::I32, with_sign ? -1 : 1), constant(Scalar::I32, 0)});
    return to == Scalar::I32 ? number : convert(number, to, with_sign);
  }
  const bool narrows = bytes_of(to) < bytes_of(from.scalar);
  if (!is_float(from.scalar) && !is_float(to) && narrows)
    return from.scalar == Scalar::I64 ? emit("cvt.u32.u64", to, {&from, 1})
                                      : Register{from.name, to};
  const char* rounding = !is_float(to)                       ? is_float(from.scalar) ? "rzi." : ""
                         : narrows || !is_float(from.scalar) ? "rn."
                                                             : "";
  const Scalar whole = !is_float(to) && bytes_of(to) < 4 ? Scalar::I32 : to;
  return emit(
      fmt::format("cvt.{}{}.{}", rounding, ptx_type(whole, kind), ptx_type(from.scalar, kind)), to,
      {&from, 1});
}

Register PtxWriter::bitcast(const Register& from, Scalar to) {
  if (to == Scalar::F16) return emit("cvt.u16.u32", to, {&from, 1});
  if (from.scalar == Scalar::F16) return emit("cvt.u32.u16", to, {&from, 1});
  return {from.name, to};
}

/// As in LLVM, a true value counts as -1 in a comparison.
Register PtxWriter::of_predicates(Opcode opcode, std::span<const Register> in) {
  const auto both = [&](const char* name, const Register& a, const Register& b) {
    return emit(name, Scalar::Bool, std::array{a, b});
  };
  const auto negated = [&](const Register& x) { return emit("not.pred", Scalar::Bool, {&x, 1}); };
  switch (opcode) {
    case Opcode::Equal: return negated(both("xor.pred", in[0], in[1]));
    case Opcode::NotEqual: return both("xor.pred", in[0], in[1]);
    case Opcode::Less: return both("and.pred", in[0], negated(in[1]));
    case Opcode::LessEqual: return both("or.pred", in[0], negated(in[1]));
    case Opcode::Select: {
      const Register chosen = both("and.pred", in[0], in[1]);
      return both("or.pred", chosen, both("and.pred", negated(in[0]), in[2]));
    }
    default: return emit(instruction_name(opcode, Scalar::Bool), Scalar::Bool, in);
  }
}

Register PtxWriter::compute(Opcode opcode, std::span<const Register> in) {
  const Scalar scalar = in.back().scalar;
  if (scalar == Scalar::Bool) return of_predicates(opcode, in);
  if (opcode == Opcode::Select)
    return emit(std::string("selp.") + register_type(scalar), scalar,
                std::array{in[1], in[2], in[0]});
  const std::string name = instruction_name(opcode, scalar);
  // A shift takes a count of 32 bits.
  if (opcode >= Opcode::ShiftLeft && opcode <= Opcode::ShiftRightSigned && scalar == Scalar::I64)
    return emit(name, scalar, std::array{in[0], convert(in[1], Scalar::I32, false)});
  return emit(name, opcode >= Opcode::Equal ? Scalar::Bool : scalar, in);
}

Register PtxWriter::exchange(const Register& value, const Register& lane) {
  Register result = fresh(value.scalar);
  if (bytes_of(value.scalar) < 8) {
    line("shfl.sync.idx.b32 {}, {}, {}, 31, 0xffffffff", result, value, lane);
    return result;
  }
  const std::array halves = {fresh(Scalar::I32), fresh(Scalar::I32)};
  line("mov.b64 {{{}}}, {}", comma_list(halves), value);
  const std::array theirs = {exchange(halves[0], lane), exchange(halves[1], lane)};
  line("mov.b64 {}, {{{}}}", result, comma_list(theirs));
  return result;
}

std::string PtxWriter::finish() const {
  std::string declarations;
  for (size_t kind = 0; kind < counts_.size(); ++kind) {
    if (counts_[kind] > 0)
      declarations += fmt::format("  .reg .{} %{}<{}>;\n", register_types[kind],
                                  register_letters[kind], counts_[kind]);
  }
  return declarations + text_;
}

}  // namespace gradfuse::detail::gpu
