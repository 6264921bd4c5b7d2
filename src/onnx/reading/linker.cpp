#include <protozero/exception.hpp>

#include <deque>
#include <set>

#include "onnx/operators/table.h"
#include "onnx/reading/messages.h"
#include "onnx/reading/ordering.h"
#include "onnx/reading/tensor_data.h"

namespace gradfuse::detail::importer {
namespace {

using proto::Bytes;
using AttributesByName = std::map<Bytes, proto::Attribute>;

constexpr int most_nesting = 64;

/// The names that the nodes of one graph or function can use.
struct Scope {
  const proto::Opsets& opsets;
  /// Those of the call of the function that it lies in.
  const AttributesByName& arguments;
  const Scope* outer = nullptr;
  int depth = 0;
  std::map<Bytes, Slot> slots = {};
};

/// Makes a `Network` of a file's messages.
class Linker {
 public:
  explicit Linker(ModelSource& source) : source_(source) { new_slot(); }

  Network link() && {
    const proto::Model model = proto::read_model(source_, source_.file().bytes());
    if (!model.graph) source_.file().raise_not("an ONNX model", "it has no graph");
    // Writers put the operator sets after the graph.
    if (model.opsets.empty()) source_.raise("names no operator set, and may be cut short");
    network_.producer = fmt::format("{} {}", model.producer, model.producer_version);
    if (model.opsets.contains("")) network_.opset = model.opsets.at("");
    for (const Bytes bytes : model.functions) {
      proto::Function function = proto::read_function(source_, bytes);
      source_.spend(sizeof function);
      function.opsets.insert(model.opsets.begin(), model.opsets.end());
      source_.spend(function.opsets.size() * 2 * sizeof(proto::Opsets::value_type));
      functions_[{function.domain, function.name, function.overload}] = std::move(function);
    }
    link_graph(*model.graph, {model.opsets, {}}, network_.main);
    return std::move(network_);
  }

 private:
  Slot new_slot() {
    source_.spend(4 * sizeof(Value));
    network_.constants.emplace_back();
    return static_cast<Slot>(network_.constants.size() - 1);
  }

  Slot define(Scope& scope, Bytes name) {
    if (name.empty()) return no_slot;
    const auto [entry, is_new] = scope.slots.emplace(name, new_slot());
    if (!is_new) source_.raise("defines the value {} twice", in_quotes(name));
    return entry->second;
  }

  Slot slot_of(const Scope& scope, Bytes name) const {
    for (const Scope* each = &scope; each; each = each->outer) {
      if (const auto found = each->slots.find(name); found != each->slots.end())
        return found->second;
    }
    if (!name.empty()) source_.raise("uses the value {}, which nothing defines", in_quotes(name));
    return no_slot;
  }

  void refuse(const std::string& what, Bytes where) {
    source_.spend(what.size() + where.size());
    network_.refusals[what].push_back(in_quotes(where));
  }

  void add_initializer(Scope& scope, Initializer initializer) {
    require_text(initializer.name);
    if (!initializer.tensor.defined()) refuse("a tensor of strings", initializer.name);
    initializer.slot = define(scope, names_.emplace_back(initializer.name));
    if (initializer.slot == no_slot || !initializer.tensor.defined()) return;
    // Two branches may use one name.
    while (!initializer_names_.insert(initializer.name).second)
      initializer.name += fmt::format("_{}", initializer.slot);
    network_.initializers.push_back(std::move(initializer));
  }

  onnx::Port port_of(const proto::ValueInfo& info) {
    require_text(info.name);
    for (const onnx::Port::Size& size : info.shape.value_or(std::vector<onnx::Port::Size>())) {
      if (const auto* name = std::get_if<std::string>(&size)) require_text(*name);
    }
    const ElementType* type = find_element_type(info.element);
    if (!info.other_kind.empty())
      refuse(fmt::format("an input or an output that is {}", info.other_kind), info.name);
    if (info.element != 0 && (!type || !type->dtype))
      refuse(fmt::format("an input or an output of the type {}", type ? type->name : "?"),
             info.name);
    return {std::string(info.name), type ? type->dtype : std::nullopt, info.shape};
  }

  void link_graph(Bytes bytes, Scope scope, Block& block) {
    const proto::Graph graph = proto::read_graph(source_, bytes);
    const bool is_main = &block == &network_.main;
    for (const Bytes tensor : graph.initializers)
      add_initializer(scope, loaded(tensor, load_tensor));
    for (const Bytes tensor : graph.sparse_initializers)
      add_initializer(scope, loaded(tensor, load_sparse_tensor));
    const Slot first_input = new_slot();
    for (const Bytes input : graph.inputs) {
      const proto::ValueInfo info = proto::read_value_info(source_, input);
      // Older files list their initializers among the inputs.
      if (const auto known = scope.slots.find(info.name);
          known != scope.slots.end() && known->second < first_input)
        continue;
      block.inputs.push_back(define(scope, info.name));
      if (!is_main) continue;
      const ElementType* type = find_element_type(info.element);
      network_.inputs.push_back(port_of(info));
      network_.narrow_inputs.push_back(type && type->bits != 0 ? type : nullptr);
    }
    link_nodes(graph.nodes, scope, block);
    for (const Bytes output : graph.outputs) {
      const proto::ValueInfo info = proto::read_value_info(source_, output);
      block.outputs.push_back(slot_of(scope, info.name));
      if (is_main) network_.outputs.push_back(port_of(info));
    }
    if (const std::optional<std::string> name = sort_steps(block))
      source_.raise("has a cycle in its graph, through the node {}", in_quotes(*name));
    if (is_main) trace_uses(block);
  }

  void link_nodes(const proto::List& messages, Scope& scope, Block& block) {
    if (scope.depth > most_nesting)
      source_.raise("nests graphs and functions over {} deep", most_nesting);
    std::vector<proto::Node> nodes;
    for (const Bytes message : messages) {
      source_.spend(2 * (sizeof(proto::Node) + sizeof(Step)));
      nodes.push_back(proto::read_node(source_, message));
      for (const Bytes output : nodes.back().outputs) define(scope, output);
    }
    for (const proto::Node& node : nodes) {
      Step step;
      step.name = node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
      for (const Bytes name : node.inputs) step.inputs.push_back(slot_of(scope, name));
      for (const Bytes name : node.outputs) step.outputs.push_back(slot_of(scope, name));
      const AttributesByName attributes = attributes_of(node, scope);
      const auto function = functions_.find({node.domain, node.op, node.overload});
      if (function == functions_.end()) {
        add_step(node, attributes, scope, std::move(step), block);
      } else {
        inline_call(function->second, attributes, scope, step, block);
      }
    }
  }

  AttributesByName attributes_of(const proto::Node& node, const Scope& scope) {
    AttributesByName attributes;
    for (const Bytes message : node.attributes) {
      const proto::Attribute attribute = proto::read_attribute(source_, message);
      const auto argument = scope.arguments.find(attribute.reference);
      if (attribute.reference.empty()) {
        attributes[attribute.name] = attribute;
      } else if (argument != scope.arguments.end()) {
        attributes[attribute.name] = copy_of(argument->second);
      }
    }
    return attributes;
  }

  proto::Attribute copy_of(const proto::Attribute& copied) {
    source_.spend(8 * (copied.integers.size() + copied.reals.size()));
    if (copied.kind == proto::Attribute::Kind::Text) source_.spend(copied.bytes.size());
    for (const Bytes text : copied.texts) source_.spend(sizeof(std::string) + text.size());
    return copied;
  }

  void inline_call(const proto::Function& function, AttributesByName arguments, const Scope& caller,
                   const Step& call, Block& block) {
    if (!open_functions_.insert(&function).second)
      source_.raise("has a cycle: the function {} calls itself", in_quotes(function.name));
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size())
      source_.raise("calls the function {} with too many inputs or outputs",
                    in_quotes(function.name));
    for (const Bytes message : function.defaults) {
      const proto::Attribute attribute = proto::read_attribute(source_, message);
      arguments.emplace(attribute.name, attribute);
    }
    Scope scope{function.opsets, arguments, nullptr, caller.depth + 1};
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      source_.spend(4 * sizeof(Bytes) + function.inputs[i].size());
      scope.slots[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : no_slot;
    }
    link_nodes(function.nodes, scope, block);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      source_.spend(2 * sizeof(Step) + call.name.size() + function.outputs[i].size());
      Step& result = block.steps.emplace_back();
      result.op = find_operator("Identity");
      result.name = call.name;
      result.inputs = {slot_of(scope, function.outputs[i])};
      result.outputs = {call.outputs[i]};
    }
    open_functions_.erase(&function);
  }

  void add_step(const proto::Node& node, const AttributesByName& attributes, const Scope& scope,
                Step step, Block& block) {
    const std::string name = printable(
        node.domain.empty() ? std::string(node.op) : fmt::format("{}.{}", node.domain, node.op));
    ++network_.operators[name];
    for (const auto& [key, attribute] : attributes) add_setting(step, key, attribute, scope);
    if (const auto opset = scope.opsets.find(""); opset != scope.opsets.end())
      step.opset = opset->second;
    step.op = node.domain.empty() ? find_operator(node.op) : nullptr;
    if (!step.op) {
      refuse("the operator " + name, step.name);
    } else if (const std::string problem = problem_of(step); !problem.empty()) {
      refuse(problem, step.name);
    }
    block.steps.push_back(std::move(step));
  }

  void add_setting(Step& step, Bytes key, const proto::Attribute& attribute, const Scope& scope) {
    using enum proto::Attribute::Kind;
    const auto add = [&](Setting setting) { step.settings.emplace_back(key, std::move(setting)); };
    const proto::Attribute::Kind kind = attribute.kind;
    if (kind == Real) add(attribute.real);
    if (kind == Integer) add(attribute.integer);
    if (kind == Text) add(std::string(attribute.bytes));
    if (kind == Reals) add(attribute.reals);
    if (kind == Integers) add(attribute.integers);
    if (kind == Texts)
      add(std::vector<std::string>(attribute.texts.begin(), attribute.texts.end()));
    if (kind == Tensor || kind == SparseTensor) {
      const Initializer value =
          loaded(attribute.bytes, kind == Tensor ? load_tensor : load_sparse_tensor);
      if (!value.tensor.defined()) return refuse("a tensor of strings", step.name);
      source_.spend(48 * std::min(value.tensor.numel().specialize(), most_host_elements));
      add(Value::constant(value.tensor, value.narrow));
    }
    if (kind != Graph) return;
    const auto block = std::make_shared<Block>();
    link_graph(attribute.bytes, {scope.opsets, scope.arguments, &scope, scope.depth + 1}, *block);
    const std::vector<Slot> outside = trace_uses(*block);
    source_.spend(16 * sizeof(Slot) * outside.size());
    step.captures.insert(step.captures.end(), outside.begin(), outside.end());
    add(block);
  }

  /// A tensor in a function is read once for all its calls.
  Initializer loaded(Bytes message, Initializer (*load)(ModelSource&, Bytes)) {
    auto known = tensors_.find(message.data());
    if (known == tensors_.end())
      known = tensors_.emplace(message.data(), load(source_, message)).first;
    source_.spend(4 * (sizeof(Initializer) + known->second.name.size()));
    return known->second;
  }

  /// The names that users get to see must be text.
  void require_text(Bytes name) const {
    if (!is_utf8(name)) source_.raise("is damaged: the name {} is not UTF-8", in_quotes(name));
  }

  ModelSource& source_;
  Network network_;
  /// By their domains, names and overloads.
  std::map<std::array<Bytes, 3>, proto::Function> functions_;
  std::set<const proto::Function*> open_functions_;
  std::map<const char*, Initializer> tensors_;
  /// What the scopes' names of initializers are views of.
  std::deque<std::string> names_;
  std::set<std::string> initializer_names_;
};

}  // namespace

Network read_network(const std::filesystem::path& path) {
  ModelSource source(path);
  Network network;
  try {
    network = Linker(source).link();
  } catch (const protozero::end_of_buffer_exception&) {
    source.file().raise_not("a whole ONNX model", "it is cut short, or damaged");
  } catch (const protozero::exception&) {
    source.file().raise_not("an ONNX model", "it is damaged, or in another format");
  }
  if (!network.refusals.empty()) return network;
  assign_roles(network);
  join_attention(network.main);
  return network;
}

}  // namespace gradfuse::detail::importer
