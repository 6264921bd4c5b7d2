#include "backends/native/standalone/driver.h"

#include "backends/native/strips/strip_loop.h"

namespace gradfuse::detail::native {
namespace {

using namespace loop;
using enum Scalar;

/// Whole cache lines, and a few more after a large block, as in `spaced`.
Value room_for(Value bytes) {
  constexpr auto line = static_cast<int64_t>(Buffer::alignment);
  return ((bytes + (line - 1)) & -line) + select(bytes < 8192, like(bytes, 0), 5 * line);
}

Value is_true(Value flag) { return ~equal(flag.builder->load(flag, {I8}), 0); }

Value is_ok(Value status) { return equal(status, static_cast<int>(Status::Ok)); }

Status status_for(CheckRole role) {
  const bool index =
      role == CheckRole::Index || role == CheckRole::Label || role == CheckRole::Subscript;
  return index ? Status::BadIndex : Status::BadValue;
}

/// The sizes of a call of a loop or a branch, by name.
struct ControlSizes {
  ControlSizes(const Listing::Step& step, const Values& sizes)
      : length(sizes[step.bodies[0].symbols.size()]),
        inputs(std::span(sizes).subspan(step.bodies[0].symbols.size() + 1,
                                        step.callee->graph().inputs().size())),
        outputs(std::span(sizes).last(step.callee->graph().outputs.size())) {}

  Value length;
  /// The bytes of each, in one step.
  std::span<const Value> inputs, outputs;
};

/// The sizes of the strip that starts `done` units in.
SizeValues sizes_of_strip(const Listing::Step& step, const SizeValues& outer, Values sizes,
                          Value done) {
  const Shape& symbols = step.bodies[0].symbols;
  if (step.strips->length.is_symbolic())
    sizes[symbols.size() - 1] = min(sizes[symbols.size()] - done, step.strips->split.length);
  return outer.within(symbols, sizes);
}

Value scratch_bytes(const Listing::Step& step, const SizeValues& outer) {
  const Values sizes = outer(step.code.sizes);
  outer(step.code.tasks);
  Value most = outer(step.code.scratch_bytes);
  if (step.strips) {
    const Value units = sizes[step.bodies[0].symbols.size()];
    for (const Value done : {like(units, 0), units - units % step.strips->split.length})
      most = max(most, arena_bytes(step.bodies[0], sizes_of_strip(step, outer, sizes, done)));
  } else if (step.callee) {
    for (const Listing& body : step.bodies)
      most = max(most, arena_bytes(body, outer.within(body.symbols, sizes)));
    for (const Value bytes :
         ControlSizes(step, sizes).outputs.first(step.callee->control()->carries))
      most = outer.add(most, room_for(bytes));
  }
  return most;
}

}  // namespace

Value unless_failed(Value status, FunctionRef<Value()> body) {
  if (status.constant() == static_cast<int>(Status::Ok)) return body();
  return status.builder->when(is_ok(status), {status}, [&] { return Values{body()}; })[0];
}

Value arena_bytes(const Listing& listing, const SizeValues& sizes) {
  sizes(listing.element_counts);
  Value bytes = sizes.constant(0);
  for (const Listing::Step& step : listing.steps) bytes = max(bytes, scratch_bytes(step, sizes));
  for (const Dim& block : listing.blocks) bytes = sizes.add(bytes, room_for(sizes(block)));
  return bytes;
}

Value Driver::run(const Listing& listing, const SizeValues& sizes, Values places, Value arena,
                  Value first_turn) const {
  for (const Dim& block : listing.blocks)
    places.push_back(std::exchange(arena, offset(arena, room_for(sizes(block)), I8)));
  const Value ok = status_value(builder_, Status::Ok);
  Value status = ok;
  for (const Listing::Step& step : listing.steps) {
    Call call{step, sizes, {}, sizes(step.code.sizes), arena};
    for (const auto& [kind, id] : step.code.pointers) {
      using enum PointerArgument::Kind;
      call.pointers.push_back(kind == Memory ? places[id] : kind == Routine ? part_(id) : Value());
    }
    Value needed = step.is_invariant ? first_turn : Value();
    if (step.code.tasks.is_symbolic())
      needed = needed ? needed & (sizes(step.code.tasks) > 0) : sizes(step.code.tasks) > 0;
    status = unless_failed(status, [&] {
      if (!needed) return run_step(call);
      bool may_fail = false;
      const Values after = builder_.when(needed, {ok}, [&] {
        const Value own = run_step(call);
        may_fail = !own.constant();
        return Values{own};
      });
      return may_fail ? after[0] : ok;
    });
  }
  return status;
}

Value Driver::run_step(const Call& call) const {
  if (call.step.strips) return loop_over_strips(call);
  if (!call.step.callee) return launch(call);
  return call.step.callee->control()->is_loop() ? loop_over_steps(call) : branch(call);
}

Value Driver::launch(const Call& call) const {
  int64_t used = std::ssize(call.pointers);
  const auto word = [&](int64_t position) { return offset(arguments_, position, I64); };
  const Value sizes = word(used);
  for (const Value size : call.sizes) builder_.store(word(used++), size);
  std::vector<std::pair<Value, Status>> failures;
  for (size_t i = 0; i < call.pointers.size(); ++i) {
    Value pointer = call.pointers[i];
    if (!pointer) {
      pointer = word(std::exchange(used, used + int64_t{sizeof(CheckReport) / sizeof(int64_t)}));
      failures.emplace_back(offset(pointer, offsetof(CheckReport, failed), I8),
                            status_for(static_cast<CheckRole>(call.step.code.pointers[i].id)));
      builder_.store(failures.back().first, builder_.integer(0));
    }
    builder_.store(word(static_cast<int64_t>(i)), pointer);
  }
  builder_.emit(Opcode::Call, {},
                {part_(call.step.part), arguments_, sizes, call.scratch, builder_.integer(0),
                 call.outer(call.step.code.tasks)});
  Value status = status_value(builder_, Status::Ok);
  // The first check wins, since a later one may have failed because of it.
  std::ranges::reverse(failures);
  for (const auto& [failed, kind] : failures)
    status = select(equal(builder_.load(failed, {I64}), 0), status, status_value(builder_, kind));
  return status;
}

Value Driver::branch(const Call& call) const {
  const Value first = is_true(call.pointers[0]);
  Values status = {status_value(builder_, Status::Ok)};
  for (const Listing& body : call.step.bodies) {
    status = builder_.when(&body == call.step.bodies.data() ? first : ~first, status, [&] {
      return Values{
          run(body, call.outer.within(body.symbols, call.sizes), call.pointers, call.scratch)};
    });
  }
  return status[0];
}

/// Carries go back and forth between the outputs and spare memory.
Value Driver::loop_over_steps(const Call& call) const {
  const Control& control = *call.step.callee->control();
  const Listing& body = call.step.bodies[0];
  const ControlSizes bytes(call.step, call.sizes);
  const size_t first_output = bytes.inputs.size();
  const bool is_scan = control.kind == Control::Kind::Scan;
  Value arena = call.scratch;
  Values spare, state;
  for (size_t i = 0; i < control.carries; ++i) {
    spare.push_back(std::exchange(arena, offset(arena, room_for(bytes.outputs[i]), I8)));
    state.push_back(call.pointers[control.constants + i]);
  }
  const Value turns =
      is_scan ? bytes.length : select(is_true(state[0]), builder_.integer(INT64_MAX), 0);
  state.push_back(status_value(builder_, Status::Ok));

  state = builder_.fold(
      builder_.integer(0), turns, builder_.integer(1), state, [&](Value turn, Values now) {
        const Value position = control.reverse ? turns - 1 - turn : turn;
        Values places = call.pointers;
        for (size_t i = 0; i < places.size(); ++i) {
          if (i < first_output ? control.is_sliced_input(i)
                               : control.is_sliced_output(i - first_output))
            places[i] = offset(
                places[i],
                position * (i < first_output ? bytes.inputs[i] : bytes.outputs[i - first_output]),
                I8);
        }
        for (size_t i = 0; i < control.carries; ++i) {
          // The last step of a scan writes the outputs.
          Value& next = places[first_output + i];
          next = select(((turns - turn) & 1) > 0, next, spare[i]);
          places[control.constants + i] = std::exchange(now[i], next);
        }
        now.back() =
            run(body, call.outer.within(body.symbols, call.sizes), places, arena, equal(turn, 0));
        builder_.go_on_if(turn, is_scan ? is_ok(now.back()) : is_ok(now.back()) & is_true(now[0]));
        return now;
      });
  for (size_t i = 0; i < control.carries; ++i) {
    const Value output = call.pointers[first_output + i];
    copy(state[i], output, select(equal(state[i], output), builder_.integer(0), bytes.outputs[i]));
  }
  return state.back();
}

/// On one thread, all strips add to one set of totals.
Value Driver::loop_over_strips(const Call& call) const {
  const StripLoop& loop = *call.step.strips;
  const Listing& body = call.step.bodies[0];
  const std::span<const Value> steps = std::span(call.sizes).subspan(body.symbols.size() + 1);
  const Value units = call.sizes[body.symbols.size()];
  const auto address = [&](size_t i, Value strip) {
    return offset(call.pointers[i], steps[2 * i] + strip * steps[2 * i + 1], I8);
  };
  const Value zero = builder_.integer(0);
  const size_t first_output = loop.inputs.size();
  for (size_t i = first_output; i < call.pointers.size(); ++i) {
    if (loop.outputs[i - first_output].is_sum) copy({}, address(i, zero), steps[2 * i + 1]);
  }
  const Value strips = (units + (loop.split.length - 1)) / loop.split.length;
  return builder_.fold(zero, strips, builder_.integer(1), {status_value(builder_, Status::Ok)},
                       [&](Value strip, const Values&) {
                         Values places, outputs;
                         for (size_t i = 0; i < call.pointers.size(); ++i) {
                           const bool is_sum =
                               i >= first_output && loop.outputs[i - first_output].is_sum;
                           const Value own = address(i, is_sum ? zero : strip);
                           if (i < first_output || is_sum) places.push_back(own);
                           if (i >= first_output) outputs.push_back(own);
                         }
                         places.insert(places.end(), outputs.begin(), outputs.end());
                         // A short last strip has its blocks in other places.
                         const Value done = strip * loop.split.length;
                         const Value status = run(
                             body, sizes_of_strip(call.step, call.outer, call.sizes, done), places,
                             call.scratch, equal(strip, 0) | (units - done < loop.split.length));
                         builder_.go_on_if(strip, is_ok(status));
                         return Values{status};
                       })[0];
}

void Driver::copy(Value from, Value to, Value bytes) const {
  constexpr int lanes = 16;
  builder_.repeat(builder_.integer(0), bytes, builder_.integer(lanes), [&](Value done) {
    const Value active = min(bytes - done, lanes);
    const Value part = from ? builder_.load(offset(from, done, I8), {I8, lanes}, active)
                            : broadcast(builder_.integer(0, I8), lanes);
    builder_.store(offset(to, done, I8), part, active);
  });
}

}  // namespace gradfuse::detail::native
