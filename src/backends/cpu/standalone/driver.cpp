#include "backends/cpu/standalone/driver.h"

#include "backends/cpu/plan/addressing.h"

namespace gradfuse::detail::cpu {
namespace {

using namespace loop;
using enum Scalar;

constexpr int64_t words_of_report = sizeof(CheckReport) / sizeof(int64_t);

using GeneratedArguments = StepArguments<Value, Value>;

Value is_true(Value flag) { return ~equal(flag.builder->load(flag, {I8}), 0); }

Value is_ok(Value status) { return equal(status, static_cast<int>(Status::Ok)); }

Status status_for(CheckRole role) {
  if (role == CheckRole::Converged) return Status::NotConverged;
  const bool index = role == CheckRole::Index || role == CheckRole::Label ||
                     role == CheckRole::Subscript || role == CheckRole::Pattern;
  return index ? Status::BadIndex : Status::BadValue;
}

template <class Kind>
const Kind* nested_as(const Step& step) {
  return std::get_if<Kind>(std::get_if<Nested>(&step.work));
}

SizeValues sizes_of_strip(const StripsStep& loop, const Plan& body, const SizeValues& outer,
                          Values sizes, Value length) {
  if (loop.own_length) sizes[*loop.own_length] = length;
  return outer.within(body.symbols, sizes);
}

/// The sizes for the body of a `SizedStep`.
SizeValues with_own_size(const Step& step, const SizeValues& outer, Value size) {
  Values sizes = outer(step.sizes);
  sizes.push_back(size);
  return outer.within(step.bodies[0].symbols, sizes);
}

Value scratch_bytes(const Step& step, const SizeValues& outer) {
  const Values sizes = outer(step.sizes);
  if (const auto* kernel = std::get_if<KernelLaunch>(&step.work)) {
    outer(kernel->tasks);
    return outer(kernel->scratch_bytes);
  }
  if (const auto* sized = nested_as<SizedStep>(step))
    return arena_bytes(step.bodies[0],
                       with_own_size(step, outer, outer(largest_own_size(sized->bound))));
  Value most = outer.constant(0);
  for (const Plan& body : step.bodies)
    most = max(most, arena_bytes(body, outer.within(body.symbols, sizes)));
  if (const auto* loop = nested_as<StripsStep>(step)) {
    // `room_for` pads some sizes and not others, so a short last strip may need the most room.
    const Value rest = sizes[loop->units] % loop->length;
    most = max(most, arena_bytes(step.bodies[0],
                                 sizes_of_strip(*loop, step.bodies[0], outer, sizes, rest)));
  } else if (const auto* carrying = nested_as<Loop>(step)) {
    for (const Loop::Carry& carry : carrying->carries)
      most = outer.add(most, room_for(sizes[carry.bytes]));
  }
  return most;
}

}  // namespace

Value unless_failed(Value status, FunctionRef<Value()> body) {
  if (status.constant() == static_cast<int>(Status::Ok)) return body();
  return status.builder->when(is_ok(status), {status}, [&] { return Values{body()}; })[0];
}

Value arena_bytes(const Plan& plan, const SizeValues& sizes) {
  sizes(plan.element_counts);
  Value bytes = sizes.constant(0);
  for (const Step& step : plan.steps) bytes = max(bytes, scratch_bytes(step, sizes));
  for (const Dim& block : plan.blocks) bytes = sizes.add(bytes, room_for(sizes(block)));
  return bytes;
}

int64_t argument_words(const Plan& plan) {
  int64_t most = 0;
  for (const Step& step : plan.steps) {
    for (const Plan& body : step.bodies) most = std::max(most, argument_words(body));
    if (const auto* kernel = std::get_if<KernelLaunch>(&step.work)) {
      most = std::max(most, std::ssize(step.pointers) + std::ssize(step.sizes) +
                                std::ssize(kernel->checks) * words_of_report);
    }
  }
  return most;
}

Value Driver::run(const Plan& plan, const SizeValues& sizes, Values places, Value arena,
                  Value is_first) const {
  for (const Dim& block : plan.blocks) places.push_back(take_block(arena, sizes(block)));
  const Value ok = status_value(builder_, Status::Ok);
  Value status = ok;
  for (const Step& step : plan.steps) {
    Call call{step, sizes, {}, sizes(step.sizes), arena};
    const auto* kernel = std::get_if<KernelLaunch>(&step.work);
    for (const auto& [kind, id] : step.pointers) {
      using enum PointerArgument::Kind;
      call.pointers.push_back(kind == Memory    ? places[id]
                              : kind == Routine ? address_of_(kernel->routines[id])
                                                : Value());
    }
    Value needed = step.is_invariant ? is_first : Value();
    if (kernel && kernel->tasks.is_symbolic())
      needed = needed ? needed & (sizes(kernel->tasks) > 0) : sizes(kernel->tasks) > 0;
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
  if (const auto* kernel = std::get_if<KernelLaunch>(&call.step.work)) return launch(*kernel, call);
  if (const auto* loop = nested_as<Loop>(call.step)) return iterate(*loop, call);
  if (const auto* loop = nested_as<StripsStep>(call.step)) return iterate(*loop, call);
  if (const auto* sized = nested_as<SizedStep>(call.step)) return run_sized(*sized, call);
  if (nested_as<Branch>(call.step)) return branch(call);
  fail("internal error: standalone code can have neither threads nor closed calls");
}

Value Driver::launch(const KernelLaunch& kernel, const Call& call) const {
  int64_t used = std::ssize(call.pointers);
  const auto word = [&](int64_t position) { return offset(arguments_, position, I64); };
  const Value sizes = word(used);
  for (const Value size : call.sizes) builder_.store(word(used++), size);
  Values pointers = call.pointers;
  std::vector<std::pair<Value, Status>> failures;
  for (const Check& check : kernel.checks) {
    const Value report = pointers[check.pointer] =
        word(std::exchange(used, used + words_of_report));
    failures.emplace_back(offset(report, offsetof(CheckReport, failed), I8),
                          status_for(check.role));
    builder_.store(failures.back().first, builder_.integer(0));
  }
  for (size_t i = 0; i < pointers.size(); ++i)
    builder_.store(word(static_cast<int64_t>(i)), pointers[i]);
  builder_.emit(Opcode::Call, {},
                {address_of_(kernel.function), arguments_, sizes, call.scratch, builder_.integer(0),
                 call.outer(kernel.tasks)});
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
  for (const Plan& body : call.step.bodies) {
    status = builder_.when(&body == call.step.bodies.data() ? first : ~first, status, [&] {
      return Values{
          run(body, call.outer.within(body.symbols, call.sizes), call.pointers, call.scratch)};
    });
  }
  return status[0];
}

Value Driver::run_sized(const SizedStep& step, const Call& call) const {
  const Plan& body = call.step.bodies[0];
  const auto sizes = [&](Value size) { return with_own_size(call.step, call.outer, size); };
  const Value wanted = max(builder_.load(call.pointers[0], {I64}), Control::least_own_size);
  const Value largest = call.outer(largest_own_size(step.bound));
  // The workspace suits the largest size. `room_for` pads some sizes and not others, so one that is
  // a little smaller may not fit.
  const Value fits = arena_bytes(body, sizes(wanted)) <= arena_bytes(body, sizes(largest));
  return run(body, sizes(select(fits, wanted, largest)), call.pointers, call.scratch);
}

Value Driver::iterate(const Loop& loop, const Call& call) const {
  const Plan& body = call.step.bodies[0];
  const GeneratedArguments arguments{call.pointers.data(), call.sizes.data()};
  Value arena = call.scratch;
  // The state is the address of each carry, and then the status.
  Values spare, state;
  for (const Loop::Carry& carry : loop.carries) {
    spare.push_back(take_block(arena, call.sizes[carry.bytes]));
    state.push_back(call.pointers[carry.input]);
  }
  Value iterations = call.sizes[loop.iterations];
  if (loop.has_condition) iterations = select(is_true(state[0]), iterations, 0);
  state.push_back(status_value(builder_, Status::Ok));
  state = builder_.fold(
      builder_.integer(0), iterations, builder_.integer(1), state, [&](Value i, Values now) {
        Values places = call.pointers;
        arguments.place_iteration(loop, i, spare.data(), now.data(), places.data());
        now.back() =
            run(body, call.outer.within(body.symbols, call.sizes), places, arena, equal(i, 0));
        builder_.go_on_if(
            i, loop.has_condition ? is_ok(now.back()) & is_true(now[0]) : is_ok(now.back()));
        return now;
      });
  for (size_t i = 0; i < loop.carries.size(); ++i) {
    const Value output = call.pointers[loop.carries[i].output];
    copy(state[i], output,
         select(equal(state[i], output), builder_.integer(0), call.sizes[loop.carries[i].bytes]));
  }
  return state.back();
}

/// On one thread, there is only one partial sum of each total.
Value Driver::iterate(const StripsStep& loop, const Call& call) const {
  const Plan& body = call.step.bodies[0];
  const GeneratedArguments arguments{call.pointers.data(), call.sizes.data()};
  const Value zero = builder_.integer(0);
  for (const StripsStep::Total& total : loop.totals)
    copy({}, arguments.at(total.memory, zero), call.sizes[total.memory.stride]);
  const auto run_strip = [&](Value strip, const Values&) {
    Values places(body.input_count + body.outputs.size());
    arguments.place_strip(loop, strip, zero, places.data());
    const Value length = arguments.strip_length(loop, strip);
    // A short last strip has its blocks in other places, so it repeats the invariant steps.
    const Value status = run(body, sizes_of_strip(loop, body, call.outer, call.sizes, length),
                             places, call.scratch, equal(strip, 0) | (length < loop.length));
    builder_.go_on_if(strip, is_ok(status));
    return Values{status};
  };
  return builder_.fold(zero, arguments.strip_count(loop), builder_.integer(1),
                       {status_value(builder_, Status::Ok)}, run_strip)[0];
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

}  // namespace gradfuse::detail::cpu
