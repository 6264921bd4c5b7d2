#include <algorithm>

#include "module.h"

// Runs a launch: block by block, and in each one warp after another up to the next barrier. The
// lanes of a warp that are at the earliest instruction run together, so they meet again after a
// branch.

namespace emulator {
namespace {

using Flow = Instruction::Flow;

class RunningWarp {
 public:
  explicit RunningWarp(const Module& module) : code_(module.code) {
    warp_.registers.resize(module.register_count);
  }

  void start(Block& block, const Launch& launch, unsigned index, unsigned first) {
    const unsigned count = std::min<unsigned>(lanes_of_warp, launch.threads - first);
    all_ = ~Mask{0} >> (lanes_of_warp - count);
    warp_.block = &block;
    warp_.written.assign(warp_.registers.size(), 0);
    for (unsigned lane = 0; lane < count; ++lane) {
      const std::array<unsigned, SpecialCount> values = {first + lane, launch.threads, index,
                                                         launch.blocks, lane};
      for (uint32_t i = 0; i < values.size(); ++i) warp_.write({i}, all_)[lane] = values[i];
    }
    waiting_ = {{block.kernel.entry, all_}};
  }

  /// Runs until its lanes have ended or are at a barrier. Returns that barrier, if any.
  std::optional<uint32_t> advance(uint32_t first_thread) {
    warp_.first_thread = first_thread;
    while (!waiting_.empty()) {
      auto [position, lanes] = std::pair<uint32_t, Mask>(*waiting_.begin());
      waiting_.erase(waiting_.begin());
      try {
        if (follow(position, lanes)) return position;
      } catch (const Fault& fault) {
        throw Fault(std::string(fault.what()) + ", at: " + code_[position].text, fault.code);
      }
    }
    return std::nullopt;
  }

 private:
  /// Runs until the lanes branch or meet others. Returns whether they have reached a barrier.
  bool follow(uint32_t& position, Mask lanes) {
    const uint32_t meeting = waiting_.empty() ? UINT32_MAX : waiting_.begin()->first;
    for (; position < meeting; ++position) {
      const Instruction& instruction = code_[position];
      const Mask taking = instruction.guard ? those_taking(instruction, lanes) : lanes;
      if (taking == 0) continue;
      if (instruction.flow == Flow::Next) {
        instruction.handler(warp_, instruction, taking);
      } else if (instruction.flow == Flow::WholeWarp) {
        if (taking != ~Mask{0}) throw Fault("only a part of the warp takes part");
        instruction.handler(warp_, instruction, taking);
      } else if (instruction.flow == Flow::Barrier) {
        if (taking != all_) throw Fault("a divergent barrier");
        wait_at(position + 1, lanes);
        return true;
      } else {
        wait_at(position + 1, lanes & ~taking);
        jump(position, taking);
        return false;
      }
    }
    wait_at(position, lanes);
    return false;
  }

  Mask those_taking(const Instruction& instruction, Mask lanes) const {
    const Lanes& values = warp_.read(instruction.guard.value_or(Operand()), lanes);
    Mask taking = 0;
    for_each_lane(lanes, [&](size_t lane) {
      if (((values[lane] & 1) != 0) != instruction.is_negated) taking |= Mask{1} << lane;
    });
    return taking;
  }

  void wait_at(uint32_t position, Mask lanes) {
    if (lanes != 0) waiting_[position] |= lanes;
  }

  void copy(const Operand& to, const Operand& from, Mask lanes) {
    const Lanes& values = warp_.read(from, lanes);
    Lanes& out = warp_.write(to, lanes);
    for_each_lane(lanes, [&](size_t lane) { out[lane] = values[lane]; });
  }

  /// A function has one result, and calls no other.
  void jump(uint32_t position, Mask lanes) {
    const Instruction& instruction = code_[position];
    if (instruction.flow == Flow::Call) {
      for (size_t i = 1; i < instruction.operands.size(); ++i)
        copy({instruction.formals.at(i)}, instruction.operands[i], lanes);
      for_each_lane(lanes, [&](size_t lane) { callers_[lane] = position; });
    }
    if (instruction.flow == Flow::Call || instruction.flow == Flow::Branch)
      wait_at(instruction.target, lanes);
    if (instruction.flow != Flow::Return) return;
    for_each_lane(lanes, [&](size_t lane) {
      const Instruction& call = code_[callers_[lane]];
      copy(call.operands[0], {call.formals[0]}, Mask{1} << lane);
      wait_at(callers_[lane] + 1, Mask{1} << lane);
    });
  }

  const std::vector<Instruction>& code_;
  Warp warp_;
  Mask all_ = 0;
  /// The lanes that have not ended, by their next instruction.
  std::map<uint32_t, Mask> waiting_;
  std::array<uint32_t, lanes_of_warp> callers_ = {};
};

void run_block(std::vector<RunningWarp>& warps, Clock& clock) {
  for (bool goes_on = true; goes_on;) {
    std::vector<std::optional<uint32_t>> barriers;
    for (RunningWarp& warp : warps)
      barriers.push_back(
          warp.advance(clock.barrier + static_cast<uint32_t>(barriers.size()) * lanes_of_warp));
    if (std::ranges::count(barriers, barriers[0]) != std::ssize(barriers))
      throw Fault("a divergent barrier: not all the warps of a block reach it");
    clock.barrier += static_cast<uint32_t>(warps.size()) * lanes_of_warp;
    if (clock.barrier > INT32_MAX - 2048) throw Fault("a launch is too long to emulate");
    goes_on = barriers[0].has_value();
  }
}

}  // namespace

void run(const Launch& launch, GlobalMemory& memory, Clock& clock) {
  if (clock.barrier > uint32_t{1} << 30) {
    memory.forget_threads();
    clock = {};
  }
  clock.launch = clock.barrier;
  std::vector warps((launch.threads + lanes_of_warp - 1) / lanes_of_warp,
                    RunningWarp(*launch.kernel->module));
  for (unsigned index = 0; index < launch.blocks; ++index) {
    clock.block = clock.barrier;
    Block block{*launch.kernel, launch.arguments,
                memory,         launch.device,
                clock,          Region(0, launch.kernel->shared_bytes, launch.device)};
    for (unsigned warp = 0; warp < warps.size(); ++warp)
      warps[warp].start(block, launch, index, warp * lanes_of_warp);
    run_block(warps, clock);
  }
}

}  // namespace emulator
