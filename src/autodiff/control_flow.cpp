#include <gradfuse/control_flow.h>
#include <gradfuse/ops/elementwise.h>
#include <gradfuse/ops/shape.h>

#include <cmath>

#include "autodiff/named_trees.h"
#include "autodiff/rules/while_rule.h"
#include "ops/primitives.h"
#include "runtime/capture/closure_inputs.h"
#include "runtime/dispatch/values.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

void refuse_numbers(const NamedTree& carry) {
  if (carry.description.number_paths.empty()) return;
  const std::string& path = carry.description.number_paths[0];
  fail<DTypeError>(
      "{} must be a tensor, since it could not change otherwise, but got a plain number. Close "
      "over what stays the same",
      path.empty() ? "the carry" : "carry " + path);
}

/// Checks that the carries that a body returns match the first ones. The body's capture has cleared
/// the current operation, so `origin` restores the loop's name for error messages.
Tensors next_carries(const NamedTree& next, const NamedTree& first, const Origin& origin) {
  const OpScope op(origin);
  refuse_numbers(next);
  return matching_leaves(next, "carry", first, "the first one");
}

Tensor as_predicate(const Tensor& value, std::string_view role) {
  if (value.dtype() != bool_ || value.dim() != 0)
    fail<DTypeError>("{} must be a 0-d bool, but got {}", role, type_of(value));
  return value;
}

/// The tensors that a scan slices along their first axis. Sets `length` from them, or checks them
/// against it if it is set.
Tensors sliced_leaves(const NamedTree& xs, std::optional<Dim>& length) {
  Tensors values = values_of(xs.flat);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].dim() == 0)
      fail<ShapeError>("{} must have a first axis, but got {}", name_in("xs", xs, i),
                       type_of(values[i]));
    Shape shape = values[i].shape();
    if (length && shape[0] != *length)
      fail<ShapeError>("{} must have {} slices, but got {}", name_in("xs", xs, i), *length,
                       type_of(values[i]));
    shape[0] = length.value_or(shape[0]);
    length = shape[0];
    values[i] = with_shape(values[i], shape);
  }
  return values;
}

/// Builds and runs a loop from captured functions. The carries are the user's, then the variables
/// that the functions assign, and last, if they draw random numbers, a count of iterations, so that
/// each iteration draws different ones.
class Loop {
 public:
  /// `step` gets the user's carries and slices, and runs functions through `run`.
  using Run = FunctionRef<Tensors(size_t function, List arguments)>;
  using Step = FunctionRef<Tensors(List carries, List slices, Run run)>;

  explicit Loop(std::vector<const Captured*> functions)
      : closure_(std::move(functions)), state_(closure_.state()) {}

  /// Runs a function once, before the loop.
  Tensors run_first(size_t function, List arguments) {
    return closure_.run(function, arguments, closure_.constants(), state_,
                        constant({int64}, int64_t{-1}));
  }

  /// Runs the loop. Returns the final values of the user's carries, and then the stacked outputs.
  Tensors run(Control loop, List first, List stacks, Step step, bool checkpoints = false) {
    Tensors carries = followed_by(first, state_);
    if (closure_.draws()) carries.push_back(constant({int64}, false));
    loop.constants = closure_.constants().size();
    loop.carries = carries.size();
    const auto body = [&](List in) {
      const List own = in.subspan(loop.constants, loop.carries);
      Tensors state = followed_by(own.subspan(first.size(), state_.size()), {});
      const Tensor count = closure_.draws() ? own.back() : Tensor();
      const auto run = [&](size_t function, List arguments) {
        return closure_.run(function, arguments, in.first(loop.constants), state, count);
      };
      const Tensors results = step(own.first(first.size()), in.last(stacks.size()), run);
      Tensors next = followed_by(List(results).first(first.size()), state);
      if (count.defined()) next.push_back(count + 1);
      return followed_by(next, List(results).subspan(first.size()));
    };
    const Tensors results = checkpoints ? run_in_chunks(loop, carries, stacks, body)
                                        : run_whole(loop, carries, stacks, body);
    closure_.assign(List(results).subspan(first.size(), state_.size()));
    return followed_by(List(results).first(first.size()), List(results).subspan(carries.size()));
  }

 private:
  /// The loop with a body, for these inputs.
  static Control with_body(Control loop, List inputs, TensorFunction body) {
    std::vector<TensorType> types = types_of(inputs);
    for (size_t i = loop.constants + loop.carries; i < types.size(); ++i)
      types[i].shape.erase_at(0);
    loop.bodies.push_back(capture_graph(types, body));
    // The gradient of a `while` runs it again, which effects forbid. That of a scan does not.
    const bool needs_scan = loop.kind == Control::Kind::While && !is(loop.length, 0) &&
                            host_calls_in(loop.bodies[0]) == HostCalls::WithEffects;
    return needs_scan ? as_scan(loop, loop.length) : std::move(loop);
  }

  /// `chunk` tells the memo of a scan over chunks from that of a plain one.
  Tensors run_whole(const Control& loop, List carries, List stacks, TensorFunction body,
                    int64_t chunk = 0) const {
    const Tensors inputs = followed_by(followed_by(closure_.constants(), carries), stacks);
    const auto write_key = [&](MemoKey& key) {
      key.add_name(loop.kind == Control::Kind::Scan ? "scan" : "while_loop");
      key.add(std::ssize(carries));
      key.add(loop.length);
      key.add(int64_t{loop.reverse});
      key.add(chunk);
    };
    return closure_.call(write_key, inputs, [&] { return with_body(loop, inputs, body); });
  }

  /// Runs a scan as one over chunks of about the square root of its length, each a checkpoint, and
  /// then one over the steps that are left. A symbolic length may later be far longer than its
  /// example, so its chunks are never short.
  Tensors run_in_chunks(const Control& scan, List carries, List stacks, TensorFunction body) const {
    constexpr int64_t least_symbolic_chunk = 64;
    const int64_t chunk = std::max(static_cast<int64_t>(std::sqrt(double(hint(scan.length)))) + 1,
                                   scan.length.is_symbolic() ? least_symbolic_chunk : 1);
    Control inner = scan, outer = scan, rest = scan;
    inner.length = chunk;
    outer.length = scan.length / chunk;
    const Dim covered = outer.length * chunk;
    rest.length = scan.length - covered;
    Tensors chunks, remainders;
    for (const Tensor& stack : stacks) {
      Shape shape = stack.shape();
      shape[0] = chunk;
      shape.insert_at(0, outer.length);
      chunks.push_back(
          with_shape(sliced(stack, 0, scan.reverse ? rest.length : 0, covered), shape));
      remainders.push_back(sliced(stack, 0, scan.reverse ? 0 : covered, rest.length));
    }
    const auto run_chunk = [&](List in) {
      const Graph steps = capture_graph(
          types_of(in), [&](List own) { return call_control(with_body(inner, own, body), own); });
      return call_control({Control::Kind::Checkpoint, {steps}}, in);
    };
    const Tensors most = run_whole(outer, carries, chunks, run_chunk, chunk);
    Tensors results = run_whole(rest, List(most).first(carries.size()), remainders, body);
    for (size_t i = carries.size(); i < results.size(); ++i) {
      std::array parts = {flatten(most[i], 0, 1), results[i]};
      if (scan.reverse) std::ranges::reverse(parts);
      results[i] = joined(parts, 0);
    }
    return results;
  }

  ClosureInputs closure_;
  Tensors state_;
};

Tensors branch(const Tensor& predicate, List operands, const Captured& if_true,
               const Captured& if_false) {
  const ClosureInputs closure({&if_true, &if_false});
  const Tensors inputs = followed_by(followed_by({&predicate, 1}, operands),
                                     followed_by(closure.constants(), closure.state()));
  const auto write_key = [](MemoKey& key) { key.add_name("cond"); };
  Tensors results = closure.call(write_key, inputs, [&] {
    Control cond{Control::Kind::Cond};
    for (const size_t function : {0U, 1U}) {
      cond.bodies.push_back(capture_graph(types_of(inputs), [&](List in) {
        Tensors state = followed_by(in.last(closure.state().size()), {});
        const Tensors own = closure.run(function, in.subspan(1, operands.size()),
                                        in.subspan(1 + operands.size()), state);
        return followed_by(own, state);
      }));
    }
    return cond;
  });
  closure.assign(List(results).last(closure.state().size()));
  results.resize(results.size() - closure.state().size());
  return results;
}

/// The loop's first carry says whether it goes on. With `max_steps`, its last counts the steps.
Tensors loop_while(const Captured& condition, const Captured& body, List first,
                   const std::optional<Dim>& max_steps) {
  Loop loop({&condition, &body});
  const auto with_flag = [&](const Tensor& holds, List carries, const Tensor& count) {
    const Tensor flag = max_steps ? logical_and(holds, count < *max_steps) : holds;
    return followed_by(followed_by({&flag, 1}, carries), {&count, max_steps ? 1U : 0U});
  };
  const auto step = [&](List carries, List, Loop::Run run) {
    const Tensors next = run(1, carries.subspan(1, first.size()));
    return with_flag(run(0, next)[0], next, max_steps ? carries.back() + 1 : Tensor());
  };
  // A length of 0 means that there is no bound.
  const Control control{.kind = Control::Kind::While,
                        .length = max_steps && is(*max_steps, 0) ? 1 : max_steps.value_or(0)};
  const Tensor holds = loop.run_first(0, first)[0];
  const Tensors results = loop.run(
      control, with_flag(holds, first, max_steps ? constant({int64}, false) : Tensor()), {}, step);
  return followed_by(List(results).subspan(1, first.size()), {});
}

}  // namespace

std::pair<tree::Flat, tree::Flat> run_scan(const NamedTree& init, const NamedTree& xs,
                                           ScanStep step, const ScanOptions& options,
                                           Location where) {
  const OpScope op("scan", where);
  refuse_numbers(init);
  std::optional<Dim> length = options.length;
  const Tensors first = values_of(init.flat);
  const Tensors stacks = sliced_leaves(xs, length);
  if (!length) fail<ShapeError>("needs xs or a length, but got neither");
  check_shape(*length);
  std::vector<TensorType> types = types_of(followed_by(first, stacks));
  for (size_t i = first.size(); i < types.size(); ++i) types[i].shape.erase_at(0);

  tree::Flat slices;
  const Captured captured =
      capture_function("the body of scan", types, [&, origin = current_origin()](List in) {
        const auto [carry, y] = step(as_arguments(init.flat, in.first(first.size())),
                                     as_arguments(xs.flat, in.subspan(first.size())));
        slices = y.flat;
        return followed_by(next_carries(carry, init, origin), values_of(slices));
      });
  const auto run_step = [](List carries, List xs, Loop::Run run) {
    return run(0, followed_by(carries, xs));
  };
  const Control scan{.kind = Control::Kind::Scan, .length = *length, .reverse = options.reverse};
  const Tensors results = Loop({&captured}).run(scan, first, stacks, run_step, options.checkpoint);
  return {with_leaves(init.flat, List(results).first(first.size())),
          with_leaves(slices, List(results).subspan(first.size()))};
}

tree::Flat run_while_loop(FunctionRef<Tensor(const tree::Flat&)> condition, TreeFunction body,
                          const NamedTree& init, const WhileOptions& options, Location where) {
  const OpScope op("while_loop", where);
  refuse_numbers(init);
  const Origin origin = current_origin();
  const Tensors first = values_of(init.flat);
  const Captured test =
      capture_function("the condition of while_loop", types_of(first), [&](List in) {
        const Tensor holds = condition(as_arguments(init.flat, in));
        const OpScope again(origin);
        return Tensors{as_predicate(holds, "the condition")};
      });
  const Captured step = capture_function("the body of while_loop", types_of(first), [&](List in) {
    return next_carries(body(as_arguments(init.flat, in)), init, origin);
  });
  if (options.max_steps) check_shape(*options.max_steps);
  return with_leaves(init.flat, loop_while(test, step, first, options.max_steps));
}

tree::Flat run_cond(const Operand& predicate, TreeFunction if_true, TreeFunction if_false,
                    const tree::Flat& operands) {
  const OpScope op("cond", predicate);
  const Tensor choice = as_predicate(predicate.tensor(), "the predicate");
  // The branches close over their operands instead of taking tracers for them, so that a variable
  // among the operands is still the real variable.
  NamedTree result;
  const Captured first = capture_function("a branch of cond", {}, [&](List) {
    result = if_true(operands);
    return values_of(result.flat);
  });
  const Captured second =
      capture_function("a branch of cond", {}, [&, origin = current_origin()](List) {
        const NamedTree other = if_false(operands);
        const OpScope again(origin);
        return matching_leaves(other, "false branch's result", result, "the true branch's");
      });
  return with_leaves(result.flat, branch(choice, {}, first, second));
}

}  // namespace gradfuse::detail
