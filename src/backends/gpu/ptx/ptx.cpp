#include "backends/gpu/ptx/ptx.h"

#include <map>
#include <set>

#include "backends/gpu/ptx/writer.h"
#include "codegen/math/division.h"
#include "codegen/math/math.h"

namespace gradfuse::detail::gpu {
namespace {

using namespace loop;

using Registers = std::vector<Register>;

/// What one instruction of the loop IR has become.
struct PtxValue {
  Register held = {};
  // A pointer is `held` plus a constant, which goes into each access. So the many addresses within
  // a tile, which the builder hoists out of their loop, need no registers.
  int64_t displacement = 0;
  bool is_shared = false;
  /// The lanes of a `WarpProduct`.
  Registers lanes = {};
};

/// What the functions of a module need beside themselves.
struct ModuleNeeds {
  std::set<LibraryFunction> routines;
  std::string shared_memory;
};

std::string routine_name(LibraryFunction function) {
  return fmt::format("library_{}", static_cast<int>(function));
}

class PtxTranslator {
 public:
  PtxTranslator(const Function& function, ModuleNeeds& needs, bool is_kernel)
      : function_(function), needs_(needs), is_kernel_(is_kernel) {}

  std::string run() {
    for (const Instruction& instruction : function_.instructions) {
      Registers in;
      for (const uint32_t operand : instruction.operands) in.push_back(values_[operand].held);
      values_.push_back(instruction.opcode < Opcode::Read ? compute(instruction, in)
                                                          : perform(instruction, in));
    }
    out_.line("ret");
    return out_.finish();
  }

 private:
  struct OpenLoop {
    std::string body, after;
    Register counter, end, step;
    Registers carried = {};
    /// Whether it is the body of `Builder::when`, which needs no counter.
    bool runs_once = false;
    std::optional<Register> goes_on = {};
  };

  PtxValue compute(const Instruction& instruction, const Registers& in) {
    const auto& [opcode, type, operands, immediates] = instruction;
    switch (opcode) {
      case Opcode::Argument: return {argument(type.scalar, immediates[0])};
      case Opcode::Constant: return {out_.constant(type.scalar, immediates[0])};
      case Opcode::Shuffle:
        return {values_[operands[0]].lanes.at(static_cast<size_t>(immediates[0]))};
      case Opcode::Convert:
      case Opcode::ConvertUnsigned:
        return {out_.convert(in[0], type.scalar, opcode == Opcode::Convert)};
      case Opcode::Bitcast: return {out_.bitcast(in[0], type.scalar)};
      case Opcode::Offset: return offset(instruction, in);
      case Opcode::Library: return {library(LibraryFunction(immediates[0]), in)};
      case Opcode::Place: {
        constexpr std::array names = {"%tid.x", "%ctaid.x", "%nctaid.x"};
        const Register place = out_.fresh(Scalar::I32);
        out_.line("mov.u32 {}, {}", place, names.at(static_cast<size_t>(immediates[0])));
        return {place};
      }
      case Opcode::SharedMemory: {
        needs_.shared_memory +=
            fmt::format("  .shared .align 16 .b8 shared_{}[{}];\n", immediates[0], immediates[1]);
        const Register start = out_.fresh(Scalar::Pointer);
        out_.line("mov.u64 {}, shared_{}", start, immediates[0]);
        return {start, 0, true};
      }
      default: return {out_.compute(opcode, in)};
    }
  }

  Register argument(Scalar scalar, int64_t position) {
    if (!is_kernel_) return {fmt::format("%argument_{}", position), scalar};
    Register value = out_.fresh(scalar);
    const bool is_in_table = function_.parameters.size() > most_parameters;
    out_.line("ld.param.u64 {}, [argument_{}]", value, is_in_table ? 0 : position);
    if (is_in_table) {
      out_.line("cvta.to.global.u64 {}, {}", value, value);
      out_.line("ld.global.u64 {}, [{}+{}]", value, value, 8 * position);
    }
    if (scalar == Scalar::Pointer) out_.line("cvta.to.global.u64 {}, {}", value, value);
    return value;
  }

  PtxValue offset(const Instruction& instruction, const Registers& in) {
    constexpr int64_t most_displacement = int64_t{1} << 22;
    PtxValue address = values_[instruction.operands[0]];
    const Instruction& index = function_.instructions[instruction.operands[1]];
    const int64_t item = instruction.immediates[0];
    if (index.opcode == Opcode::Constant &&
        std::abs(index.immediates[0]) < most_displacement / item) {
      address.displacement += index.immediates[0] * item;
      return address;
    }
    address.held = out_.fresh(Scalar::Pointer);
    out_.line("{} {}, {}, {}, {}", in[1].scalar == Scalar::I64 ? "mad.lo.s64" : "mad.wide.s32",
              address.held, in[1], item, in[0]);
    return address;
  }

  Register library(LibraryFunction function, const Registers& in) {
    needs_.routines.insert(function);
    Register result = out_.copy(in[0]);
    const std::string after = out_.new_label();
    out_.line("@!{} bra {}", in[1], after);
    const bool is_double = result.scalar == Scalar::F64;
    Registers arguments;
    for (const Register& given : std::span(in).subspan(2))
      arguments.push_back(is_double ? given : out_.convert(given, Scalar::F64, true));
    const Register found = out_.fresh(Scalar::F64);
    out_.line("call ({}), {}, ({})", found, routine_name(function), comma_list(arguments));
    out_.move(result, is_double ? found : out_.convert(found, result.scalar, true));
    out_.place(after);
    return result;
  }

  PtxValue perform(const Instruction& instruction, const Registers& in) {
    const auto& [opcode, type, operands, immediates] = instruction;
    switch (opcode) {
      case Opcode::Read:
      case Opcode::Load:
      case Opcode::Reload:
      case Opcode::Store:
      case Opcode::AtomicMax: return {access(instruction, in)};
      case Opcode::Barrier: out_.line("bar.sync 0"); return {};
      case Opcode::Exchange: return {out_.exchange(in[0], in[1])};
      case Opcode::WarpProduct: return {.lanes = warp_product(in, immediates[0] != 0)};
      case Opcode::ExitIf: out_.line("@{} exit", in[0]); return {};
      case Opcode::Loop: return {open_loop(instruction, in)};
      case Opcode::Carried:
      case Opcode::Result:
        return {loops_.at(operands[0]).carried[static_cast<size_t>(immediates[0])]};
      case Opcode::GoOnIf: loops_.at(operands[0]).goes_on = in[1]; return {};
      case Opcode::EndLoop: close_loop(loops_.at(operands[0]), in); return {};
      case Opcode::Return: out_.move({"%result", type.scalar}, in[0]); return {};
      default: fail("internal error: opcode {} has no PTX", static_cast<int>(opcode));
    }
  }

  Register access(const Instruction& instruction, const Registers& in) {
    const PtxValue& pointer = values_[instruction.operands[0]];
    const std::string kind = fmt::format("{}.{}", pointer.is_shared ? "shared" : "global",
                                         ptx_type(instruction.type.scalar, 'u'));
    const std::string address = fmt::format("[{}+{}]", pointer.held, pointer.displacement);
    if (instruction.opcode == Opcode::Store) {
      out_.line("st.{} {}, {}", kind, address, in[1]);
      return {};
    }
    Register value = out_.fresh(instruction.type.scalar);
    if (instruction.opcode == Opcode::AtomicMax)
      out_.line("atom.global.max.s64 {}, {}, {}", value, address, in[1]);
    else
      out_.line("ld.{}{} {}, {}", instruction.opcode == Opcode::Reload ? "volatile." : "", kind,
                value, address);
    return value;
  }

  Registers warp_product(const Registers& in, bool is_bfloat) {
    Registers sums;
    for (int i = 0; i < 4; ++i) sums.push_back(out_.fresh(Scalar::F32));
    const auto all = std::span(in);
    out_.line(
        "mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {{{1}}}, {{{2}}}, {{{3}}}, {{{4}}}",
        is_bfloat ? "bf16" : "f16", comma_list(sums), comma_list(all.first(4)),
        comma_list(all.subspan(4, 2)), comma_list(all.last(4)));
    return sums;
  }

  Register open_loop(const Instruction& instruction, const Registers& in) {
    const Instruction& begin = function_.instructions[instruction.operands[0]];
    const Instruction& end = function_.instructions[instruction.operands[1]];
    OpenLoop loop{out_.new_label(), out_.new_label(), out_.copy(in[0]), in[1], in[2]};
    for (const Register& first : std::span(in).subspan(3)) loop.carried.push_back(out_.copy(first));
    loop.runs_once = begin.opcode == Opcode::Constant && begin.immediates[0] == 0 &&
                     end.opcode == Opcode::ConvertUnsigned &&
                     values_[end.operands[0]].held.scalar == Scalar::Bool;
    const Register enters = loop.runs_once ? values_[end.operands[0]].held
                                           : out_.compute(Opcode::Less, std::span(in).first(2));
    out_.line("@!{} bra {}", enters, loop.after);
    out_.place(loop.body);
    return loops_.emplace(values_.size(), std::move(loop)).first->second.counter;
  }

  void close_loop(const OpenLoop& loop, const Registers& in) {
    // A next value may be another carried one, so all are read before any is written.
    Registers next;
    for (const Register& value : std::span(in).subspan(1)) next.push_back(out_.copy(value));
    Register again;
    if (!loop.runs_once) {
      out_.line("add.s64 {}, {}, {}", loop.counter, loop.counter, loop.step);
      again = out_.compute(Opcode::Less, std::array{loop.counter, loop.end});
      if (loop.goes_on) again = out_.compute(Opcode::And, std::array{again, *loop.goes_on});
    }
    for (size_t i = 0; i < next.size(); ++i) out_.move(loop.carried[i], next[i]);
    if (!loop.runs_once) out_.line("@{} bra {}", again, loop.body);
    out_.place(loop.after);
  }

  const Function& function_;
  ModuleNeeds& needs_;
  bool is_kernel_;
  PtxWriter out_;
  std::vector<PtxValue> values_;
  std::map<size_t, OpenLoop> loops_;
};

/// A GPU has no C library, so a module has its own copy of each function that it needs.
std::string routine_in_ptx(LibraryFunction function) {
  const bool is_binary = function == LibraryFunction::Fmod;
  Builder builder(std::vector(is_binary ? 2 : 1, Scalar::F64));
  const Value x = builder.argument(0);
  const Value result = is_binary ? codegen::long_remainder(x, builder.argument(1))
                                 : codegen::math::of_huge_angle(function, x);
  builder.emit(Opcode::Return, result.type(), {result});
  ModuleNeeds none;
  return fmt::format(".func (.reg .b64 %result) {}(.reg .b64 %argument_0{})\n{{\n{}}}\n\n",
                     routine_name(function), is_binary ? ", .reg .b64 %argument_1" : "",
                     PtxTranslator(builder.finish(), none, false).run());
}

}  // namespace

std::string to_ptx(const Function& function, int threads) {
  ModuleNeeds needs;
  const std::string body = PtxTranslator(function, needs, true).run();
  std::string text = ".version 7.0\n.target sm_80\n.address_size 64\n\n";
  for (const LibraryFunction routine : needs.routines) text += routine_in_ptx(routine);
  std::vector<std::string> parameters;
  const size_t count = function.parameters.size();
  while (parameters.size() < (count > most_parameters ? 1 : count))
    parameters.push_back(fmt::format(".param .u64 argument_{}", parameters.size()));
  return text + fmt::format(".visible .entry {}({})\n.reqntid {}, 1, 1\n{{\n{}{}}}\n", kernel_name,
                            comma_list(parameters), threads, needs.shared_memory, body);
}

}  // namespace gradfuse::detail::gpu
