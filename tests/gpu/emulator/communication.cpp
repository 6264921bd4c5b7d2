#include <algorithm>
#include <cmath>
#include <span>

#include "module.h"

// The instructions that reach memory or other lanes.

namespace emulator {
namespace {

enum class Space : uint8_t { Global, Volatile, Shared };

template <Space In>
std::pair<Region*, uint64_t> locate(const Warp& warp, uint64_t base, const Operand& operand,
                                    size_t bytes) {
  Block& block = *warp.block;
  uint64_t address = base + static_cast<uint64_t>(operand.displacement);
  if (In == Space::Shared) address = static_cast<uint32_t>(address);
  Region* region = In == Space::Shared ? &block.shared : block.global.find(address, bytes);
  if (!region || !region->holds(address, bytes) || region->device() != block.device)
    throw Fault("an access out of bounds", 700);
  return {region, address};
}

template <Space In, class T>
void load(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Lanes& bases = warp.read(instruction.operands[1], lanes);
  Lanes& out = warp.write(instruction.operands[0], lanes);
  for_each_lane(lanes, [&](size_t lane) {
    const auto [region, address] =
        locate<In>(warp, bases[lane], instruction.operands[1], sizeof(T));
    const uint64_t bits =
        region->read(address, sizeof(T), warp.block->clock,
                     warp.first_thread + static_cast<uint32_t>(lane), In == Space::Volatile);
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a signed load extends the sign.
    out[lane] = static_cast<uint64_t>(static_cast<T>(bits));
  });
}

template <Space In, class T>
void store(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Lanes &bases = warp.read(instruction.operands[0], lanes),
              &values = warp.read(instruction.operands[1], lanes);
  for_each_lane(lanes, [&](size_t lane) {
    const auto [region, address] =
        locate<In>(warp, bases[lane], instruction.operands[0], sizeof(T));
    region->write(address, sizeof(T), values[lane], warp.block->clock,
                  warp.first_thread + static_cast<uint32_t>(lane), false);
  });
}

void load_parameter(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint64_t value = warp.block->arguments.at(warp.read(instruction.operands[1], lanes)[0] / 8);
  Lanes& out = warp.write(instruction.operands[0], lanes);
  for_each_lane(lanes, [&](size_t lane) { out[lane] = value; });
}

void atomic_max(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Lanes &bases = warp.read(instruction.operands[1], lanes),
              &values = warp.read(instruction.operands[2], lanes);
  Lanes& out = warp.write(instruction.operands[0], lanes);
  for_each_lane(lanes, [&](size_t lane) {
    const auto [region, address] =
        locate<Space::Global>(warp, bases[lane], instruction.operands[1], 8);
    const uint64_t before = region->read(address, 8, warp.block->clock, 0, true);
    const bool is_larger = static_cast<int64_t>(values[lane]) > static_cast<int64_t>(before);
    region->write(address, 8, is_larger ? values[lane] : before, warp.block->clock, 0, true);
    out[lane] = before;
  });
}

template <class T>
void add_accesses(Meanings& table, const std::string& type) {
  table["ld.global" + type].handler = load<Space::Global, T>;
  table["ld.volatile.global" + type].handler = load<Space::Volatile, T>;
  table["ld.shared" + type].handler = load<Space::Shared, T>;
  table["st.global" + type].handler = store<Space::Global, T>;
  table["st.shared" + type].handler = store<Space::Shared, T>;
  table["ld.param" + type].handler = load_parameter;
}

/// `shfl.sync` over a whole warp: result, [whether the lane exists,] value, lane, clamp, members.
template <bool IsButterfly>
void shuffle(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::span in = std::span(instruction.operands).last(4);
  const Lanes values = warp.read(in[0], lanes), chosen = warp.read(in[1], lanes);
  if (warp.read(in[2], lanes)[0] != 31 || static_cast<Mask>(warp.read(in[3], lanes)[0]) != ~Mask{0})
    throw Fault("a shuffle of a part of a warp is not known");
  Lanes& out = warp.write(instruction.operands[0], lanes);
  for (size_t lane = 0; lane < out.size(); ++lane)
    out[lane] = values[(IsButterfly ? lane ^ chosen[lane] : chosen[lane]) % lanes_of_warp];
  if (instruction.operands.size() > 5) warp.write(instruction.operands[1], lanes).fill(1);
}

/// `mma.m16n8k16`. An element's place in a column-major matrix is a sum of one stride for each bit
/// of its number within its thread, and of those for the thread.
template <bool IsBfloat>
void multiply_matrices(Warp& warp, const Instruction& instruction, Mask lanes) {
  const auto half = [&](size_t first, size_t lane, size_t i) {
    const auto bits = static_cast<uint16_t>(
        warp.read(instruction.operands[first + i / 2], lanes)[lane] >> (16 * (i % 2)));
    return IsBfloat ? std::bit_cast<float>(uint32_t{bits} << 16) : from_half(bits);
  };
  std::array<float, 256> a{};  // 16 rows by 16 steps
  std::array<float, 128> b{};  // 8 columns by 16 steps
  for (size_t lane = 0; lane < lanes_of_warp; ++lane) {
    for (size_t i = 0; i < 8; ++i)
      a[32 * (lane % 4) + lane / 4 + 16 * (i & 1) + 8 * (i >> 1 & 1) + 128 * (i >> 2)] =
          half(4, lane, i);
    for (size_t i = 0; i < 4; ++i)
      b[16 * (lane % 4) + lane / 4 + 8 * (i & 1) + 64 * (i >> 1)] = half(8, lane, i);
  }
  for (size_t i = 0; i < 4; ++i) {
    const Lanes before = warp.read(instruction.operands[10 + i], lanes);
    Lanes& out = warp.write(instruction.operands[i], lanes);
    for (size_t lane = 0; lane < lanes_of_warp; ++lane) {
      const size_t place = 32 * (lane % 4) + lane / 4 + 16 * (i & 1) + 8 * (i >> 1);
      auto sum = std::bit_cast<float>(static_cast<uint32_t>(before[lane]));
      for (size_t step = 0; step < 16; ++step)
        sum += a[place % 16 + 16 * step] * b[place / 16 + 8 * step];
      out[lane] = std::bit_cast<uint32_t>(sum);
    }
  }
}

}  // namespace

void add_communication(Meanings& table) {
  constexpr auto together = Instruction::Flow::WholeWarp;
  add_accesses<uint8_t>(table, ".u8");
  add_accesses<int8_t>(table, ".s8");
  add_accesses<uint16_t>(table, ".u16");
  add_accesses<int16_t>(table, ".s16");
  add_accesses<int32_t>(table, ".s32");
  for (const char* type : {".u32", ".f32"}) add_accesses<uint32_t>(table, type);
  for (const char* type : {".u64", ".f64"}) add_accesses<uint64_t>(table, type);
  table["atom.global.max.s64"].handler = atomic_max;
  table["shfl.sync.idx.b32"] = {shuffle<false>, together};
  table["shfl.sync.bfly.b32"] = {shuffle<true>, together};
  table["mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"] = {multiply_matrices<false>, together};
  table["mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"] = {multiply_matrices<true>,
                                                                  together};
}

}  // namespace emulator
