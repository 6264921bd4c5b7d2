#include "ir/real_graphs.h"

#include <unordered_map>

#include "core/gpu/placement.h"
#include "ir/passes.h"

namespace gradfuse::detail {
namespace {

TensorType as_pairs(TensorType type) {
  if (is_complex(type.dtype)) type.shape.push_back(2);
  return {to_real(type.dtype), type.shape};
}

Tensors with_pairs(std::span<const Tensor> tensors) {
  Tensors viewed;
  for (const Tensor& x : tensors) viewed.push_back(is_complex(x.dtype()) ? viewed_as_pairs(x) : x);
  return viewed;
}

/// Runs the executable of `to_real_graph` in place of the graph's own.
class OverPairs final : public Executable {
 public:
  using List = std::span<const Tensor>;
  using Sizes = std::span<const int64_t>;

  OverPairs(std::shared_ptr<const Executable> real, const Graph& graph) : real_(std::move(real)) {
    for (const NodeId id : graph.outputs) is_complex_.push_back(is_complex(graph[id].type().dtype));
  }

  void run(List inputs, Sizes sizes, Tensors& outputs) const override {
    real_->run(with_pairs(inputs), sizes, outputs);
    restore(outputs);
  }
  bool takes_donations() const override { return real_->takes_donations(); }
  void run_over(List inputs, Sizes sizes, Tensors& outputs, Donations donations) const override {
    real_->run_over(with_pairs(inputs), sizes, outputs, donations);
    restore(outputs);
  }
  void run_timed(List inputs, Sizes sizes, Tensors& outputs,
                 std::vector<KernelTime>& kernels) const override {
    real_->run_timed(with_pairs(inputs), sizes, outputs, kernels);
    restore(outputs);
  }
  CodeStats stats() const override { return real_->stats(); }
  std::optional<Profile> profile(List inputs, Sizes sizes) const override {
    return real_->profile(with_pairs(inputs), sizes);
  }

 private:
  void restore(Tensors& outputs) const {
    const std::span own = std::span(outputs).last(is_complex_.size());
    for (size_t i = 0; i < own.size(); ++i) {
      if (is_complex_[i])
        own[i] =
            viewed_as_complex(own[i].is_contiguous() ? retained(own[i]) : as_contiguous(own[i]));
    }
  }

  std::shared_ptr<const Executable> real_;
  std::vector<bool> is_complex_;
};

/// The reverse: a real callee that runs a closed one with complex inputs or outputs.
class CalleeOfPairs final : public Subgraph, Executable {
 public:
  explicit CalleeOfPairs(std::shared_ptr<const Subgraph> callee)
      : Subgraph(callee->name(), declared(callee->graph()), *callee), callee_(std::move(callee)) {}

  bool is_never_inlined() const override { return true; }
  const Executable& executable(Device) const override { return *this; }

 private:
  static Graph declared(const Graph& graph) {
    std::array types = {input_types(graph), output_types(graph)};
    for (auto& side : types) std::ranges::transform(side, side.begin(), as_pairs);
    Graph real = declaration(types[0], types[1]);
    real.symbols = graph.symbols;
    return real;
  }

  void run(std::span<const Tensor> inputs, std::span<const int64_t> sizes,
           Tensors& outputs) const override {
    const Graph& own = callee_->graph();
    Tensors given(inputs.begin(), inputs.end());
    for (size_t i = 0; i < given.size(); ++i) {
      if (is_complex(own[own.inputs()[i]].type().dtype))
        given[i] = placed(viewed_as_complex(as_contiguous(given[i])), given[i].device());
    }
    for (const Tensor& result : with_pairs(callee_->run(given, sizes))) outputs.push_back(result);
  }
  CodeStats stats() const override { return {}; }

  std::shared_ptr<const Subgraph> callee_;
};

/// How the two parts of a complex input or output lie.
enum class PartLayout : uint8_t { SideBySide, Apart };

class Splitter {
 public:
  Splitter(const Graph& graph, PartLayout layout)
      : old_(flatten_calls(graph, Keep::RealComposites)), layout_(layout) {}

  Graph run() {
    new_.symbols = old_.symbols;
    for (NodeId id = 0; id < old_.size(); ++id) {
      const Node& node = old_[id];
      origin_ = node.origin;
      if (has_several_results(node.prim)) results_[id] = several(node);
      values_.push_back(has_several_results(node.prim) ? Parts() : single(node));
    }
    for (const NodeId id : old_.outputs) {
      for (const NodeId part : laid_out(values_[id], layout_)) new_.outputs.push_back(part);
    }
    return std::move(new_);
  }

 private:
  /// One node for a real value, and two for a complex one.
  using Parts = NodeIds;

  NodeId add(Prim prim, const NodeIds& operands, const Attributes& attributes = {}) {
    return new_.add(prim, operands, attributes, origin_);
  }

  NodeId zeros(const TensorType& type) {
    return add(Prim::Constant, {}, attr::Constant{to_real(type.dtype), type.shape, 0.0});
  }

  Parts separated(NodeId pairs, const TensorType& type) {
    if (!is_complex(type.dtype)) return {pairs};
    const auto part = [&](int64_t which) {
      return add(Prim::Reshape, {add(Prim::Slice, {pairs}, attr::Slice{type.rank(), which, 1})},
                 attr::NewShape{type.shape});
    };
    return {part(0), part(1)};
  }

  NodeIds laid_out(Parts parts, PartLayout layout) {
    if (parts.size() == 1 || layout == PartLayout::Apart) return parts;
    Shape shape = new_[parts[0]].type().shape;
    shape.push_back(1);
    for (NodeId& part : parts) part = add(Prim::Reshape, {part}, attr::NewShape{shape});
    return {add(Prim::Concat, parts, attr::Concat{shape.size() - 1, {1, 1}})};
  }

  Parts input(const TensorType& type) {
    if (!is_complex(type.dtype) || layout_ == PartLayout::SideBySide)
      return separated(new_.add_input(as_pairs(type)), type);
    const TensorType part{to_real(type.dtype), type.shape};
    return {new_.add_input(part), new_.add_input(part)};
  }

  Parts converted(Parts parts, const TensorType& type) {
    const DType dtype = to_real(type.dtype);
    if (!is_complex(type.dtype)) parts.resize(1);
    for (NodeId& part : parts) {
      if (new_[part].type().dtype != dtype) part = add(Prim::Cast, {part}, attr::Cast{dtype});
    }
    if (is_complex(type.dtype) && parts.size() == 1) parts.push_back(zeros(type));
    return parts;
  }

  /// The node's operands, with part number `which` of those that are complex.
  NodeIds operands_of(const Node& node, size_t which) const {
    NodeIds operands;
    for (const NodeId id : node.operands)
      operands.push_back(which == 0 ? values_[id][0] : values_[id].back());
    return operands;
  }

  Parts single(const Node& node) {
    const TensorType& type = node.type();
    const auto operand = [&](size_t position) { return values_[node.operands[position]]; };
    if (node.prim == Prim::Input) return input(type);
    if (node.prim == Prim::Result)
      return results_[node.operands[0]][node.as<attr::Result>().position];
    if (node.prim == Prim::Cast) return converted(operand(0), type);
    if (node.prim == Prim::Complex) return {operand(0)[0], operand(1)[0]};
    if (node.prim == Prim::Imag) return {operand(0)[1]};
    if (info(node.prim).is_lowered) return operand(1);
    Attributes attributes = node.attributes();
    if (node.prim == Prim::Constant) attributes.as<attr::Constant>().dtype = to_real(type.dtype);
    Parts parts = {add(node.prim, operands_of(node, 0), attributes)};
    if (is_complex(type.dtype)) {
      parts.push_back(node.prim == Prim::Constant
                          ? zeros(type)
                          : add(node.prim, operands_of(node, 1), attributes));
    }
    return parts;
  }

  std::vector<Parts> several(const Node& node) {
    std::vector<Parts> results;
    if (info(node.prim).is_lowered) {
      for (const NodeId id : std::span(node.operands).subspan(1)) results.push_back(values_[id]);
    } else if (node.callee() && !node.callee()->is_real()) {
      return node.callee()->is_closed() ? closed_call(node) : control(node);
    } else {
      for (const NodeId id :
           new_.add_results(add(node.prim, operands_of(node, 0), node.attributes())))
        results.push_back({id});
    }
    return results;
  }

  NodeIds all_operands(const Node& node, PartLayout layout) {
    NodeIds operands;
    for (const NodeId id : node.operands) {
      for (const NodeId part : laid_out(values_[id], layout)) operands.push_back(part);
    }
    return operands;
  }

  std::vector<Parts> closed_call(const Node& node) {
    const auto& [callee, sizes] = node.as<attr::Call>();
    const Substitution own(callee->graph().symbols, sizes);
    const std::vector<TensorType> types = output_types(callee->graph());
    const NodeId call = add(Prim::Call, all_operands(node, PartLayout::SideBySide),
                            attr::Call{std::make_shared<const CalleeOfPairs>(callee), sizes});
    std::vector<Parts> results;
    for (const NodeId id : new_.add_results(call)) {
      const TensorType& type = types[results.size()];
      results.push_back(separated(id, {type.dtype, own(type.shape)}));
    }
    return results;
  }

  std::vector<Parts> control(const Node& node) {
    Control own = control_of(node.as<attr::Call>());
    const auto count_parts = [&](size_t first, size_t count) {
      size_t total = 0;
      for (const NodeId id : std::span(node.operands).subspan(first, count))
        total += values_[id].size();
      return total;
    };
    own.carries = count_parts(own.constants, own.carries);
    own.constants = count_parts(0, own.constants);
    own.transform_bodies([](const Graph& body) { return Splitter(body, PartLayout::Apart).run(); });
    const std::vector<NodeId> parts = new_.add_results(
        add_control(new_, std::move(own), all_operands(node, PartLayout::Apart), origin_));
    std::vector<Parts> results;
    auto next = parts.begin();
    for (const TensorType& type : output_types(node.callee()->graph())) {
      results.push_back({*next++});
      if (is_complex(type.dtype)) results.back().push_back(*next++);
    }
    return results;
  }

  Graph old_, new_;
  PartLayout layout_;
  Origin origin_;
  std::vector<Parts> values_;
  std::unordered_map<NodeId, std::vector<Parts>> results_;
};

}  // namespace

Graph to_real_graph(const Graph& graph) {
  return is_real_graph(graph) ? graph : Splitter(graph, PartLayout::SideBySide).run();
}

std::shared_ptr<const Executable> compile_with(const Backend& backend, const Graph& graph) {
  if (is_real_graph(graph)) return backend.compile(graph);
  return std::make_shared<const OverPairs>(backend.compile(to_real_graph(graph)), graph);
}

}  // namespace gradfuse::detail
