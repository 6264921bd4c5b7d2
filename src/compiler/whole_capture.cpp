#include "compiler/whole_capture.h"

#include <gradfuse/marks.h>

#include "autodiff/named_trees.h"
#include "core/cell.h"
#include "core/tree.h"
#include "ir/passes.h"
#include "runtime/isolation.h"

namespace gradfuse::detail {

using compiler::GraphCaptureError;

Captured capture_whole(const WholeFunction& function, std::span<const TensorType> types,
                       const Shape& symbols) {
  if (current_capture())
    fail<GraphCaptureError>("needs real arguments, but was called under capture");
  const Isolation isolation;
  const compiler::CaptureDisabled inner_functions;
  Capture capture({.name = function.name, .purpose = function.purpose});
  Tensors inputs;
  for (const TensorType& type : types) inputs.push_back(capture.add_input(type));
  const tree::Flat result = function.body(as_arguments(function.example, inputs));
  require_defined(result.leaves, [&](size_t leaf) {
    return fmt::format("leaf {} of the result of {}", leaf, function.name);
  });

  Captured captured = capture.finish(values_of(result), symbols);
  captured.graph = flatten_calls(captured.graph);
  if (const Subgraph* callee = find_closed_callee(captured.graph))
    fail<GraphCaptureError>("{} must be one graph, but calls {}, which generated code cannot hold",
                            function.name, callee->name());
  for (size_t i = 0; i < types.size(); ++i) captured.feeds.arguments.push_back({i, i});
  return captured;
}

cpu::Procedure::Case standalone_case(const std::string& name, Graph graph, const Feeds& feeds) {
  if (!feeds.draws.empty()) {
    fail<GraphCaptureError>(
        "{} draws random numbers, but standalone code has no state. Take them as an argument, or "
        "use the phase Eval",
        name);
  }
  cpu::Procedure::Case made{std::move(graph), {}, {}};
  const size_t first = feeds.arguments.size();
  made.constants.resize(feeds.input_count - first);
  for (const Feeds::Outside& outside : feeds.outside)
    made.constants[outside.input - first] = outside.value;
  for (const Feeds::VariableUse& use : feeds.variables) {
    const Cell& cell = real_cell(use.in({}));
    if (use.assigned) {
      fail<GraphCaptureError>(
          "{} assigns to a variable ({}), but standalone code has no state. Take its value as an "
          "argument, and return the new one",
          name, cell.type);
    }
    if (use.input) made.constants[*use.input - first] = load(cell);
  }
  return made;
}

}  // namespace gradfuse::detail
