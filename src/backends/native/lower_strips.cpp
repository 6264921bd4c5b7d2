#include "backends/native/lowering.h"

namespace gradfuse::detail::native {

void Lowering::loop_over_strips(const std::shared_ptr<const StripLoop>& loop) {
  std::vector<Read>& values = program_.values;
  enter(loop->members[0]);
  Op op{.kind = OpKind::Flow, .dtype = bool_, .strips = loop};
  for (const StripLoop::Input& input : loop->inputs) {
    const Read& value = values[input.node];
    op.reads.push_back(is(product(value.view.sizes), 0) ? dense(value) : in_memory(value));
  }
  for (size_t i = 0; i < loop->outputs.size(); ++i) {
    const StripLoop::Output& output = loop->outputs[i];
    Shape shape = permuted(View::repeating(graph_[output.node].type().shape), output.order).sizes;
    if (output.is_sum) shape.insert_at(0, loop->lanes);
    op.reads.push_back(add({OpKind::Empty, loop->body[loop->body.outputs[i]].type().dtype, shape}));
  }
  const Reads memory(op.reads.begin() + loop->inputs.size(), op.reads.end());
  const Read flow = add(std::move(op));

  for (const NodeId id : loop->members) values[id] = flow;
  for (size_t i = 0; i < loop->outputs.size(); ++i) {
    const StripLoop::Output& output = loop->outputs[i];
    enter(output.node);
    Read value = filled(flow, memory[i]);
    if (output.is_sum) {
      const DType dtype = source(value).dtype;
      const bool large = hint(product(value.view.sizes)) > target_.caches.second;
      value = reduce(Prim::Add, dtype, {value}, Axes(0));
      program_.ops[value.source].is_urgent = large;
      value = cast(value, graph_[output.node].type().dtype);
    }
    values[output.node] = {value.source, permuted(value.view, inverse(output.order))};
  }
  for (const NodeId id : loop->views) lower_node(id);
}

}  // namespace gradfuse::detail::native
