#include <gradfuse/custom_derivatives.h>

#include "autodiff/named_trees.h"
#include "autodiff/pure_function.h"
#include "core/tree.h"
#include "ir/passes.h"
#include "runtime/capture/closure_inputs.h"
#include "runtime/opaque/call_log.h"

namespace gradfuse::detail {
namespace {

using List = std::span<const Tensor>;

/// A rule usually calls its own function, whose rule is then captured too, for the next derivative.
/// That would recurse for ever, so it stops at this depth. A higher derivative raises.
constexpr int most_nested_rules = 4;

/// `rule` takes the arguments, their tangents or the result's gradients, and the result.
template <class Rule>
tree::Flat call_custom(Control::Kind kind, const NamedTree& arguments, TreeFunction function,
                       const Rule& rule) {
  const Tensors values = values_of(arguments.flat);
  NamedTree result;
  std::vector<Captured> captured;
  captured.push_back(capture_function("a custom function", types_of(values), [&](List in) {
    result = function(as_arguments(arguments.flat, in));
    return values_of(result.flat);
  }));
  std::vector<TensorType> linear;
  for (const tree::Leaf& leaf : (kind == Control::Kind::CustomJvp ? arguments : result).flat.leaves)
    linear.push_back(type_of_leaf(leaf));
  const auto with_linear = [&](std::vector<TensorType> types) {
    types.insert(types.end(), linear.begin(), linear.end());
    return types;
  };
  if (thread_state.open_rules < most_nested_rules) {
    const ScopedState<&ThreadState::open_rules> scope(thread_state.open_rules + 1);
    captured.push_back(
        capture_function("a custom rule", with_linear(types_of(values)), [&](List in) {
          return rule(as_arguments(arguments.flat, in.first(values.size())),
                      in.subspan(values.size()), result);
        }));
  }

  std::vector<const Captured*> functions;
  for (const Captured& each : captured) {
    require_pure(each, functions.empty() ? "the function" : "the rule");
    functions.push_back(&each);
  }
  const ClosureInputs closure(functions);
  const Tensors inputs = followed_by(closure.constants(), values);
  const auto write_key = [&](MemoKey& key) {
    key.add_name(kind == Control::Kind::CustomJvp ? "custom_jvp" : "custom_vjp");
  };
  return with_leaves(result.flat, closure.call(write_key, inputs, [&] {
    Control custom{.kind = kind, .constants = closure.constants().size()};
    for (size_t i = 0; i < functions.size(); ++i) {
      custom.bodies.push_back(
          capture_graph(i == 0 ? types_of(inputs) : with_linear(types_of(inputs)), [&](List in) {
            Tensors no_state;
            return closure.run(i, in.subspan(custom.constants), in, no_state);
          }));
    }
    return custom;
  }));
}

Tensors call_checkpoint(const Captured& function) {
  const auto write_key = [&](MemoKey& key) {
    key.add_name("checkpoint");
    add_function(key, function);
  };
  const auto make = [&] {
    return Control{Control::Kind::Checkpoint, {flatten_calls(function.graph)}};
  };
  return with_inputs(function, {},
                     [&](List inputs) { return call_control(write_key, inputs, make); });
}

}  // namespace

tree::Flat run_checkpoint(FunctionRef<NamedTree()> function, Location where) {
  const OpScope op("checkpoint", where);
  const OpaqueCallLog call_log;
  tree::Flat result;
  const Captured captured = capture_function(
      "the function of checkpoint", {},
      [&](List) {
        result = function().flat;
        return values_of(result);
      },
      Runs::Once);
  return with_leaves(result, call_checkpoint(captured));
}

tree::Flat run_custom_jvp(const NamedTree& arguments, TreeFunction function, CustomRule rule,
                          Location where) {
  const OpScope op("custom_jvp", where);
  return call_custom(Control::Kind::CustomJvp, arguments, function,
                     [&](const tree::Flat& primals, List tangents, const NamedTree& result) {
                       const NamedTree found = rule(primals, with_leaves(arguments.flat, tangents));
                       const OpScope again("custom_jvp", where);
                       return matching_leaves(found, "tangent", result, "the result");
                     });
}

tree::Flat run_custom_vjp(const NamedTree& arguments, TreeFunction function, CustomRule rule,
                          Location where) {
  const OpScope op("custom_vjp", where);
  return call_custom(Control::Kind::CustomVjp, arguments, function,
                     [&](const tree::Flat& primals, List cotangents, const NamedTree& result) {
                       const NamedTree found = rule(primals, with_leaves(result.flat, cotangents));
                       const OpScope again("custom_vjp", where);
                       return matching_leaves(found, "gradient", arguments, "the arguments");
                     });
}

}  // namespace gradfuse::detail
