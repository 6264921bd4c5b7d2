#include "ops/binder.h"
#include "trees.h"

namespace gradfuse::python {
namespace {

using detail::NamedTree;
using Callable = const nb::callable&;
using Pair = std::pair<AnyObject, AnyObject>;

Pair read_both(const std::pair<tree::Flat, tree::Flat>& both) {
  return {read_tree(both.first), read_tree(both.second)};
}

void bind_derivatives(nb::module_& module) {
  using detail::Pullback;
  nb::class_<Pullback>(module, "_Pullback")
      .def("__init__",
           [](Pullback* self, Callable function, const nb::tuple& inputs) {
             const NamedTree named = name_tree(inputs);
             released([&] { new (self) Pullback(named, on_trees(function), nowhere); });
           })
      .def("outputs", [](const Pullback& self) { return read_tree(self.outputs()); })
      .def(
          "__call__",
          [](const Pullback& self, const AnyObject& cotangent) {
            const NamedTree named = name_tree(cotangent);
            return read_tree(released([&] { return self(named, nowhere); }));
          },
          "cotangent"_a.none());
  module.def("_jvp", [](Callable function, const nb::tuple& inputs, const nb::tuple& tangents) {
    const std::array named = {name_tree(inputs), name_tree(tangents)};
    return read_both(released(
        [&] { return value_and_tangent(named[0], named[1], on_trees(function), nowhere); }));
  });
  module.def("_jacobian", [](Callable function, const nb::dict& inputs, bool forward) {
    const NamedTree named = name_tree(inputs);
    const detail::Jacobian found = released([&] {
      return jacobian(forward ? detail::Mode::Forward : detail::Mode::Reverse, named,
                      on_trees(function), nowhere);
    });
    std::vector<AnyObject> blocks;
    for (const tree::Flat& block : found.blocks) blocks.push_back(read_tree(block));
    return blocks;
  });
  module.def(
      "_check_grads",
      [](Callable function, const nb::tuple& inputs, int order, bool forward, bool reverse,
         std::optional<double> atol, std::optional<double> rtol, std::optional<double> eps) {
        const NamedTree named = name_tree(inputs);
        released([&] {
          check_derivatives(named, on_trees(function), order, {forward, reverse, atol, rtol, eps},
                            nowhere);
        });
      },
      "function"_a, "inputs"_a, "order"_a, "forward"_a, "reverse"_a, "atol"_a.none(),
      "rtol"_a.none(), "eps"_a.none());
}

template <auto Run>
AnyObject call_custom(Callable function, Callable rule, const nb::tuple& arguments) {
  const NamedTree named = name_tree(arguments);
  return read_tree(
      released([&] { return Run(named, on_trees(function), on_trees(rule), nowhere); }));
}

/// `function` returns its result, and an axis for each leaf of that.
AnyObject call_mapped(Callable function, const nb::tuple& arguments,
                      const detail::LeafAxes& in_axes, const std::optional<Dim>& size,
                      const std::string& randomness) {
  const NamedTree named_arguments = name_tree(arguments);
  const auto draws = static_cast<Randomness>(
      position_of_name("vmap", "randomness", randomness,
                       std::to_array<std::string_view>({"error", "same", "different"})));
  detail::LeafAxes out_axes;
  const auto body = [&](const tree::Flat& flat) {
    const nb::gil_scoped_acquire locked;
    const nb::object both = function(read_tree(flat));
    out_axes = nb::cast<detail::LeafAxes>(both[1]);
    return name_tree(nb::object(both[0]));
  };
  return read_tree(released([&] {
    return map_over_axes(named_arguments, in_axes, body, out_axes, size, draws, nowhere);
  }));
}

Pair call_scan(Callable function, const AnyObject& init, const AnyObject& xs,
               const std::optional<Dim>& length, bool reverse, bool checkpoint) {
  const std::array named = {name_tree(init), name_tree(xs)};
  const auto step = [&](const tree::Flat& carry, const tree::Flat& slice) {
    const nb::gil_scoped_acquire locked;
    const nb::object both = function(read_tree(carry), read_tree(slice));
    return std::pair(name_tree(nb::object(both[0])), name_tree(nb::object(both[1])));
  };
  return read_both(released(
      [&] { return run_scan(named[0], named[1], step, {length, reverse, checkpoint}, nowhere); }));
}

AnyObject call_while_loop(Callable condition, Callable body, const AnyObject& init,
                          const std::optional<Dim>& max_steps) {
  const NamedTree named = name_tree(init);
  const auto holds = [&](const tree::Flat& carry) {
    const nb::gil_scoped_acquire locked;
    const nb::object result = condition(read_tree(carry));
    const std::optional<AnyOperand> operand = to_operand(result);
    if (!operand)
      detail::fail<DTypeError>("while_loop: the condition must be a 0-d bool, but got a {}",
                               nb::inst_name(result).c_str());
    return Operand(*operand).tensor();
  };
  return read_tree(
      released([&] { return run_while_loop(holds, on_trees(body), named, {max_steps}, nowhere); }));
}

AnyObject call_cond(const AnyOperand& predicate, Callable if_true, Callable if_false,
                    const nb::args& operands) {
  const tree::Flat flat = name_tree(operands).flat;
  const auto branch = [](Callable function) {
    return [&function](const tree::Flat& given) {
      const nb::gil_scoped_acquire locked;
      return name_tree(function(*read_tree(given)));
    };
  };
  return read_tree(released(
      [&] { return detail::run_cond(predicate, branch(if_true), branch(if_false), flat); }));
}

}  // namespace

void bind_function_transforms(nb::module_& module) {
  bind_derivatives(module);
  module.def("_vmap", &call_mapped, "function"_a, "arguments"_a, "in_axes"_a, "size"_a.none(),
             "randomness"_a);
  module.def("_custom_jvp", &call_custom<detail::run_custom_jvp>);
  module.def("_custom_vjp", &call_custom<detail::run_custom_vjp>);
  module.def("_checkpoint", [](Callable function) {
    return read_tree(released([&] { return detail::run_checkpoint(on_trees(function), nowhere); }));
  });
  module.def("_scan", &call_scan, "f"_a, "init"_a.none(), "xs"_a.none(), "length"_a.none(),
             "reverse"_a, "checkpoint"_a);
  module.def("while_loop", &call_while_loop, "cond_fun"_a, "body_fun"_a, "init_val"_a.none(),
             nb::kw_only(), "max_steps"_a = nb::none(),
             "Applies body_fun to a carry while cond_fun holds for it.");
  module.def("cond", &call_cond, "pred"_a, "true_fun"_a, "false_fun"_a, "operands"_a,
             "true_fun(*operands) if the 0-d pred holds, or else false_fun(*operands).");
}

}  // namespace gradfuse::python
