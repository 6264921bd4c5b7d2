#include <array>

#include "core/gpu/placement.h"
#include "ir/backend.h"
#include "ir/graph.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

bool is_well_formed_root(const Control& root) {
  const std::vector<TensorType> inputs = input_types(root.bodies[0]);
  if (root.constants > inputs.size() || root.carries > 0) return false;
  const auto unknowns = std::span(inputs).subspan(root.constants);
  std::vector<TensorType> with_side = inputs;
  with_side.insert(with_side.end(), unknowns.begin(), unknowns.end());
  for (size_t i = 0; i < root.bodies.size(); ++i) {
    if (!same(input_types(root.bodies[i]), i < 2 ? inputs : with_side) ||
        !same(output_types(root.bodies[i]), unknowns))
      return false;
  }
  return true;
}

bool is_well_formed(const Control& control) {
  using enum Control::Kind;
  if (control.kind == Implicit)
    return (control.bodies.size() == 3 || control.bodies.size() == 4) &&
           is_well_formed_root(control);
  const size_t least = control.kind == Cond ? 2 : 1;
  if (control.bodies.size() < least ||
      control.bodies.size() > (control.kind >= CustomJvp ? 2 : least))
    return false;
  const std::vector<TensorType> inputs = input_types(control.bodies[0]);
  const std::vector<TensorType> outputs = output_types(control.bodies[0]);
  if (control.constants + control.carries > inputs.size() ||
      control.carries > (control.is_loop() ? outputs.size() : 0) ||
      (!control.length.is_symbolic() && hint(control.length) < 0))
    return false;
  const auto varying = std::span(inputs).subspan(control.constants);
  const auto starts_with_flag = [](std::span<const TensorType> types) {
    return !types.empty() && same(types[0], TensorType{bool_});
  };
  const std::vector<TensorType> other_inputs = input_types(control.bodies.back());
  const std::vector<TensorType> other_outputs = output_types(control.bodies.back());
  switch (control.kind) {
    case Scan:
      return same(varying.first(control.carries), std::span(outputs).first(control.carries));
    case While:
      return control.carries == outputs.size() && same(varying, outputs) &&
             starts_with_flag(varying);
    case Cond:
      return starts_with_flag(inputs) && same(inputs, other_inputs) && same(outputs, other_outputs);
    case Sized: return !inputs.empty() && same(inputs[0], TensorType{int64});
    default: break;
  }
  if (control.bodies.size() == 1) return true;
  const std::span<const TensorType> given = control.kind == CustomJvp ? varying : outputs;
  return other_inputs.size() == inputs.size() + given.size() &&
         same(std::span(other_inputs).first(inputs.size()), inputs) &&
         same(std::span(other_inputs).last(given.size()), given) &&
         other_outputs.size() == (control.kind == CustomJvp ? outputs.size() : varying.size());
}

bool keeps_checks(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (is_check_to_keep(graph[id])) return true;
  }
  return false;
}

}  // namespace

Subgraph::Subgraph(std::string name, Graph graph)
    : name_(std::move(name)),
      graph_(std::move(graph)),
      host_calls_(host_calls_in(graph_)),
      has_checks_to_keep_(keeps_checks(graph_)),
      is_real_(is_real_graph(graph_)) {
  counted_.add(footprint(graph_));
}

Subgraph::Subgraph(Control control) {
  constexpr std::array names = {"scan",       "while",      "cond",       "sized",   "",
                                "checkpoint", "custom_jvp", "custom_vjp", "implicit"};
  name_ = control.host ? control.host->name() : names[static_cast<size_t>(control.kind)];
  host_calls_ = control.host ? control.host->host_calls() : HostCalls::None;
  if (!is_well_formed(control)) fail("the bodies of {} do not fit its inputs and outputs", name_);
  control.length = lasting(control.length);
  collect_symbols(control.length, graph_.symbols);
  for (const Graph& body : control.bodies) {
    for (const Dim& symbol : used_symbols(body)) {
      if (!same(symbol, control.own_size)) collect_symbols(symbol, graph_.symbols);
    }
    host_calls_ = std::max(host_calls_, host_calls_in(body));
    is_real_ = is_real_ && is_real_graph(body);
    counted_.add(footprint(body));
  }
  for (Graph& body : control.bodies) {
    body.symbols = graph_.symbols;
    collect_symbols(control.own_size, body.symbols);
  }

  const Graph& body = control.bodies[0];
  has_checks_to_keep_ = keeps_checks(body) ||
                        (control.kind == Control::Kind::Cond && keeps_checks(control.bodies[1]));
  const auto whole = [&](NodeId id, bool sliced) {
    TensorType type = body[id].type();
    if (sliced) type.shape.insert_at(0, control.length);
    return type;
  };
  for (size_t i = 0; i < body.inputs().size(); ++i)
    graph_.add_input(whole(body.inputs()[i], control.is_sliced_input(i)));
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    const TensorType type = whole(body.outputs[i], control.is_sliced_output(i));
    graph_.outputs.push_back(
        graph_.add(Prim::Constant, {}, attr::Constant{type.dtype, type.shape}));
  }
  control_ = std::make_unique<const Control>(std::move(control));
}

const Executable& Subgraph::executable(Device) const {
  fail("internal error: {} has no backend", name_);
}

Tensors Subgraph::run(std::span<const Tensor> inputs, std::span<const int64_t> sizes) const {
  Tensors outputs;
  if (!control_) {
    executable(device_for(inputs)).run(inputs, sizes, outputs);
    return outputs;
  }
  const Substitution values(graph_.symbols, Shape(sizes.begin(), sizes.end()));
  std::vector<TensorType> types = output_types(graph_);
  for (TensorType& type : types) type.shape = values(type.shape);
  return control_->host->run(inputs, types);
}

Dim largest_own_size(const Dim& length) {
  if (is(length, 0)) {
    fail<AutodiffError>(
        "memory is fixed here, so reverse mode needs a while_loop with max_steps, but got one "
        "without");
  }
  return length + Control::least_own_size;
}

Control control_of(const attr::Call& call) {
  Control control = *call.callee->control();
  const Substitution sizes(call.callee->graph().symbols, call.sizes);
  if (sizes.empty()) return control;
  control.length = sizes(control.length);
  control.transform_bodies([sizes](const Graph& body) { return with_sizes(body, sizes); });
  return control;
}

void Control::transform_bodies(const std::function<Graph(const Graph&)>& transform,
                               size_t derivatives) {
  if (refined && derivatives > 0) bodies[0] = refined(derivatives);
  for (Graph& body : bodies) body = transform(body);
  if (!refined) return;
  refined = [transform, derivatives, inner = std::move(refined)](size_t more) {
    return transform(inner(derivatives + more));
  };
}

Graph declaration(std::span<const TensorType> inputs, std::span<const TensorType> outputs) {
  Graph graph;
  for (const TensorType& type : inputs) graph.add_input(type);
  for (const TensorType& type : outputs)
    graph.outputs.push_back(graph.add(Prim::Constant, {}, attr::Constant{type.dtype, type.shape}));
  return graph;
}

std::vector<TensorType> input_types(const Graph& graph) {
  std::vector<TensorType> types;
  for (const NodeId input : graph.inputs()) types.push_back(graph[input].type());
  return types;
}

std::vector<TensorType> output_types(const Graph& graph) {
  std::vector<TensorType> types;
  for (const NodeId output : graph.outputs) types.push_back(graph[output].type());
  return types;
}

const Node* find_node(const Graph& graph, bool (*fits)(const Node&)) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (fits(graph[id])) return &graph[id];
    const Subgraph* callee = graph[id].callee();
    if (!callee) continue;
    for (const Graph& body : callee->control() ? std::span(callee->control()->bodies)
                                               : std::span(&callee->graph(), 1)) {
      if (const Node* found = find_node(body, fits)) return found;
    }
  }
  return nullptr;
}

const Subgraph* find_closed_callee(const Graph& graph) {
  const Node* call = find_node(
      graph, [](const Node& node) { return node.callee() && node.callee()->is_closed(); });
  return call ? call->callee() : nullptr;
}

size_t footprint(const Graph& graph) {
  size_t bytes = sizeof graph + graph.size() * (sizeof(Node) + sizeof(TensorType));
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].held_attributes) bytes += sizeof(Attributes);
  }
  return bytes;
}

bool is_real_graph(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (is_complex(node.type().dtype) || info(node.prim).is_lowered ||
        (node.callee() && !node.callee()->is_real()))
      return false;
  }
  return true;
}

HostCalls host_calls_in(const Graph& graph) {
  HostCalls host_calls = HostCalls::None;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim == Prim::Call)
      host_calls = std::max(host_calls, graph[id].callee()->host_calls());
  }
  return host_calls;
}

}  // namespace gradfuse::detail
