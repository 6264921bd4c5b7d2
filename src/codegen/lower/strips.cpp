#include "codegen/lower/lowering.h"

// Lowers a loop over strips to one nested op, with memory for each of its outputs. A sum comes out
// of the loop as several partial sums, which a reduction after it adds up.

namespace gradfuse::detail::codegen {

void Lowering::loop_over_strips(const std::shared_ptr<const StripLoop>& loop) {
  std::vector<Read>& values = program_.values;
  enter(loop->members[0]);
  Op op{.kind = OpKind::Nested, .dtype = bool_, .strips = loop};
  for (const StripLoop::Input& input : loop->inputs) {
    const Read& value = values[input.node];
    op.reads.push_back(is(product(value.view.sizes), 0) ? dense(value) : in_memory(value));
  }
  for (size_t i = 0; i < loop->outputs.size(); ++i) {
    const StripLoop::Output& output = loop->outputs[i];
    Shape shape = permuted(View::repeating(graph_[output.node].type().shape), output.order).sizes;
    if (output.is_sum) shape.insert_at(0, loop->partial_sums);
    op.reads.push_back(add({OpKind::Empty, loop->body[loop->body.outputs[i]].type().dtype, shape}));
  }
  const Reads memory(op.reads.begin() + loop->inputs.size(), op.reads.end());
  const Read nested = add(std::move(op));

  for (const NodeId id : loop->members) values[id] = nested;
  for (size_t i = 0; i < loop->outputs.size(); ++i) {
    const StripLoop::Output& output = loop->outputs[i];
    enter(output.node);
    Read value = filled(nested, memory[i]);
    if (output.is_sum) {
      const DType dtype = source(value).dtype;
      const bool large = hint(product(value.view.sizes)) > policy_.most_waiting_partial_sums;
      value = reduce(Prim::Add, dtype, {value}, Axes(0));
      program_.ops[value.source].never_fuses = large;
      value = cast(value, graph_[output.node].type().dtype);
    }
    set_value(output.node, {value.source, permuted(value.view, inverse(output.order))});
  }
  for (const NodeId id : loop->views) lower_node(id);
}

}  // namespace gradfuse::detail::codegen
