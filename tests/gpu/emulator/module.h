#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string_view>

#include "memory.h"

/// An interpreter of PTX that stands in for NVIDIA's driver in tests. It runs a warp at a time, and
/// stops at anything that a GPU might get wrong, such as a race or a read of poisoned memory.
namespace emulator {

inline constexpr int lanes_of_warp = 32;
/// A bit for each lane.
using Mask = uint32_t;
using Lanes = std::array<uint64_t, lanes_of_warp>;

struct Warp;
struct Instruction;

using Handler = void (*)(Warp&, const Instruction&, Mask);

struct Operand {
  /// A register, or else one of the module's constants.
  uint32_t number = 0;
  bool is_constant = false;
  /// Of an address.
  int64_t displacement = 0;
};

struct Instruction {
  enum class Flow : uint8_t { Next, Branch, Call, Return, Exit, Barrier, WholeWarp };

  Flow flow = Flow::Next;
  Handler handler = nullptr;
  /// In the order of the text, with the members of a list one by one.
  std::vector<Operand> operands = {};
  /// The predicate that a lane needs, and whether that has to be false.
  std::optional<Operand> guard = {};
  bool is_negated = false;
  /// The instruction that a branch or a call goes to.
  uint32_t target = 0;
  /// For a call, the callee's registers for each operand.
  std::vector<uint32_t> formals = {};
  std::string text = {};
};

/// The registers that every thread starts with.
enum Special : uint8_t {
  ThreadIndex,
  ThreadCount,
  BlockIndex,
  BlockCount,
  LaneIndex,
  SpecialCount
};

struct Module;

struct Kernel {
  const Module* module = nullptr;
  uint32_t entry = 0;
  /// The bytes of each. They lie 8 bytes apart.
  std::vector<size_t> parameters = {};
  size_t shared_bytes = 0;
  /// From `.reqntid`, or 0.
  unsigned required_threads = 0;
};

struct Module {
  /// Raises for any directive or instruction that it does not know.
  explicit Module(std::string_view ptx);

  std::vector<Instruction> code;
  std::vector<Lanes> constants;
  uint32_t register_count = SpecialCount;
  std::map<std::string, Kernel, std::less<>> kernels;
};

/// What the warps of a block share.
struct Block {
  const Kernel& kernel;
  const std::vector<uint64_t>& arguments;
  GlobalMemory& global;
  int device;
  Clock& clock;
  Region shared;
};

struct Warp {
  /// Raises if one of `lanes` has not written it.
  const Lanes& read(const Operand& operand, Mask lanes) const {
    if (operand.is_constant) return block->kernel.module->constants[operand.number];
    if ((lanes & ~written[operand.number]) != 0)
      throw Fault("a read of a register that nothing has written");
    return registers[operand.number];
  }
  Lanes& write(const Operand& operand, Mask lanes) {
    written[operand.number] |= lanes;
    return registers[operand.number];
  }

  Block* block = nullptr;
  std::vector<Lanes> registers;
  std::vector<Mask> written;
  /// The clock's number for lane 0.
  uint32_t first_thread = 0;
};

void for_each_lane(Mask lanes, const auto& visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(static_cast<size_t>(std::countr_zero(lanes)));
}

/// What an instruction does, by its whole name, such as `add.rn.f32`.
struct Meaning {
  Handler handler = nullptr;
  Instruction::Flow flow = Instruction::Flow::Next;
};
using Meanings = std::map<std::string, Meaning, std::less<>>;
void add_arithmetic(Meanings& table);
void add_communication(Meanings& table);

float from_half(uint16_t bits);

struct Launch {
  const Kernel* kernel;
  unsigned blocks, threads;
  std::vector<uint64_t> arguments;
  int device;
};

void run(const Launch& launch, GlobalMemory& memory, Clock& clock);

}  // namespace emulator
