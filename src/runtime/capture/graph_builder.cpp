#include "runtime/capture/graph_builder.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "core/number.h"

namespace gradfuse::detail {
namespace {

std::vector<NodeId> united(const std::vector<NodeId>& sorted, const auto& other_sorted) {
  std::vector<NodeId> both;
  std::ranges::set_union(sorted, other_sorted, std::back_inserter(both));
  return both;
}

/// Such as " in mul at train.cpp:41".
std::string spell_place(const Origin& origin) {
  if (!origin.operation) return "";
  return fmt::format(" in {}{}", spell_operation(origin.operation, origin.backward),
                     origin.where.line == 0 ? "" : " at " + spell_location(origin.where));
}

std::string spell_difference(const Graph& before, NodeId id, Prim prim,
                             const Attributes& attributes) {
  const std::string place = spell_place(current_origin());
  if (id == before.size()) return fmt::format("it goes on{}, where it had ended", place);
  const Node& old = before[id];
  if (prim == Prim::Input && old.prim == prim) {
    return fmt::format("a tensor that it closes over{} is {}, and was {}", place,
                       result_type(prim, {}, attributes), old.type());
  }
  if (prim == Prim::Call && old.prim == prim)
    return fmt::format("it calls {}{}, which has changed",
                       attributes.as<attr::Call>().callee->name(), place);
  if (old.prim == prim)
    return fmt::format("its {}{} has other operands or sizes", info(prim).name, place);
  return fmt::format("it has {}{}, where it had {}{}", info(prim).name, place, info(old.prim).name,
                     spell_place(old.origin));
}

/// The transcript's graph, with an input after all the others in place of each scalar.
Graph graph_of(const Script& script) {
  const Graph& nodes = script.transcript->nodes;
  Graph graph;
  std::vector<NodeId> renamed(nodes.size());
  if (script.scalars.empty()) {
    graph = nodes;
    std::iota(renamed.begin(), renamed.end(), 0);
  } else {
    for (const NodeId id : nodes.inputs()) renamed[id] = graph.add_input(nodes[id].type());
    for (const NodeId id : script.scalars) renamed[id] = graph.add_input({nodes[id].type().dtype});
    for (NodeId id = 0; id < nodes.size(); ++id) {
      const Node& node = nodes[id];
      if (node.prim == Prim::Input) continue;
      if (!std::ranges::binary_search(script.scalars, id)) {
        renamed[id] = graph.add_copy(node, renamed);
      } else if (node.type().rank() > 0) {
        Shape ones;
        ones.resize(node.type().rank(), 1);
        const NodeId one =
            graph.add(Prim::Reshape, {renamed[id]}, attr::NewShape{ones}, node.origin);
        renamed[id] =
            graph.add(Prim::Expand, {one}, attr::NewShape{node.type().shape}, node.origin);
      }
    }
  }
  const auto& [results, stored, assigned] = script.outputs;
  for (const std::vector<NodeId>* list : {&results, &stored, &assigned}) {
    for (const NodeId id : *list) graph.outputs.push_back(renamed[id]);
  }
  return graph;
}

}  // namespace

GraphBuilder::GraphBuilder(std::span<const ScriptPointer> scripts, size_t first,
                           std::vector<Guard>& guards)
    : scripts_(scripts), guards_(guards) {
  if (!scripts.empty()) follow(*scripts[first]);
}

void GraphBuilder::follow(const Script& script) {
  script_ = last_script_ = &script;
  next_memo_ = 0;
  // Work that a memo skips does not repeat its comparisons of sizes, so take over the script's
  // guards.
  const std::vector<Guard>& guards = script.transcript->guards;
  if (guards_.empty())
    guards_ = guards;
  else
    for (const Guard& guard : guards) add_once(guards_, guard);
}

size_t GraphBuilder::position_of_input(NodeId input) const {
  const std::vector<NodeId>& inputs = nodes().inputs();
  return static_cast<size_t>(std::ranges::lower_bound(inputs, input) - inputs.begin());
}

NodeId GraphBuilder::add(Prim prim, const NodeIds& operands, const Attributes& attributes) {
  if (script_) {
    const auto has_it = [&](const Script& script) {
      const Graph& known = script.transcript->nodes;
      return size_ < known.size() && is_same_node(known[size_], prim, operands, attributes);
    };
    if (has_it(*script_) || change_script(has_it)) [[likely]] {
      if (prim == Prim::Constant &&
          !same(attributes.as<attr::Constant>().value, nodes()[size_].as<attr::Constant>().value))
        changes_.emplace_back(size_, attributes.as<attr::Constant>().value);
      return size_++;
    }
    if (difference_.empty()) difference_ = spell_difference(nodes(), size_, prim, attributes);
    start_recording();
  }
  own_.nodes.add(prim, operands, attributes, current_origin());
  return size_++;
}

NodeId GraphBuilder::add_input(DType dtype, const Shape& shape) {
  // Each call has many inputs, so this does not build attributes only to compare them.
  if (script_ && size_ < nodes().size()) {
    const Node& next = nodes()[size_];
    if (next.prim == Prim::Input && next.type().dtype == dtype && same(next.type().shape, shape))
      return size_++;
  }
  return add(Prim::Input, {}, attr::Input{dtype, shape});
}

bool GraphBuilder::change_script(FunctionRef<bool(const Script&)> goes_on) {
  for (const ScriptPointer& other : scripts_) {
    if (other->transcript == script_->transcript || !goes_on(*other)) continue;
    if (std::optional<Changes> changes = changes_from(other->transcript->nodes)) {
      changes_ = std::move(*changes);
      follow(*other);
      return true;
    }
  }
  return false;
}

std::optional<GraphBuilder::Changes> GraphBuilder::changes_from(const Graph& other) const {
  Changes changes;
  for (NodeId id = 0; id < size_; ++id) {
    const Node& node = nodes()[id];
    if (!is_same_node(other[id], node.prim, node.operands, node.attributes())) return std::nullopt;
    if (node.prim == Prim::Constant && !same(value_of(id), other[id].as<attr::Constant>().value))
      changes.emplace_back(id, value_of(id));
  }
  return changes;
}

Number GraphBuilder::value_of(NodeId constant) const {
  const auto change = std::ranges::lower_bound(changes_, constant, {}, &Changes::value_type::first);
  return change != changes_.end() && change->first == constant
             ? change->second
             : nodes()[constant].as<attr::Constant>().value;
}

Graph GraphBuilder::copy_graph(const Substitution& sizes) const {
  Graph graph;
  for (NodeId id = 0; id < size_; ++id) {
    const Node& node = nodes()[id];
    Attributes attributes = with_sizes(node.attributes(), sizes);
    if (node.prim == Prim::Constant) attributes.as<attr::Constant>().value = value_of(id);
    graph.add(node.prim, node.operands, attributes, node.origin);
  }
  return graph;
}

void GraphBuilder::start_recording() {
  own_.nodes = copy_graph({});
  const auto changed = changes_ | std::views::keys;
  for (const Memo& memo : script_->transcript->memos) {
    // Drop any memo whose nodes include a changed constant, since its key has the old number.
    const auto change = std::ranges::lower_bound(changed, memo.begin);
    if (memo.end <= size_ && (change == changed.end() || *change >= memo.end))
      own_.memos.push_back(memo);
  }
  own_scalars_ = united(script_->scalars, changed);
  std::erase_if(own_scalars_, [&](NodeId id) { return id >= size_; });
  changes_.clear();
  script_ = nullptr;
}

void GraphBuilder::add_memo(Memo memo) {
  for (Dim& size : memo.key.sizes) size = lasting(size);
  own_.memos.push_back(std::move(memo));
}

ScriptPointer GraphBuilder::next_inner() const {
  if (!last_script_) return nullptr;
  const std::vector<ScriptPointer>& inner = last_script_->transcript->inner;
  return own_.inner.size() < inner.size() ? inner[own_.inner.size()] : nullptr;
}

void GraphBuilder::add_inner(ScriptPointer script, const std::string& difference) {
  own_.inner.push_back(std::move(script));
  if (script_ && difference_.empty()) difference_ = difference;
}

const ScriptPointer* GraphBuilder::find_variant(const Outputs& outputs) const {
  // Take the oldest variant that serves, since it has the most constants for the backend to fold.
  // Always choosing the same one also keeps a caller's graph the same from call to call.
  for (const ScriptPointer& script : scripts_) {
    if (script->transcript == script_->transcript &&
        std::ranges::includes(script->scalars, changes_ | std::views::keys) &&
        std::ranges::includes(script->outputs.stored, outputs.stored))
      return &script;
  }
  return nullptr;
}

Script GraphBuilder::next_variant(Outputs outputs) {
  const Script* newest = script_;
  for (const ScriptPointer& script : scripts_) {
    if (script->transcript == script_->transcript) newest = script.get();
  }
  difference_ = "it stores other tensors";
  for (const auto& [id, value] : changes_ | std::views::reverse) {
    if (std::ranges::binary_search(newest->scalars, id)) continue;
    difference_ =
        fmt::format("a number{} is {}, and was {}", spell_place(nodes()[id].origin),
                    spell_number(value), spell_number(nodes()[id].as<attr::Constant>().value));
  }
  outputs.stored = united(outputs.stored, newest->outputs.stored);
  return {newest->transcript, std::move(outputs),
          united(newest->scalars, changes_ | std::views::keys), newest->variant + 1};
}

ScriptPointer GraphBuilder::finish(Outputs outputs, FunctionRef<RegionPointer(Graph)> make_region) {
  const auto ends_here = [&](const Script& script) {
    return script.transcript->nodes.size() == size_ && script.outputs.results == outputs.results &&
           script.outputs.assigned == outputs.assigned;
  };
  if (script_ && !ends_here(*script_) && !change_script(ends_here)) {
    difference_ = size_ < nodes().size() ? "it ends sooner" : "it returns or assigns other values";
    start_recording();
  }
  if (const ScriptPointer* known = script_ ? find_variant(outputs) : nullptr) return *known;

  const auto made = std::make_shared<Script>();
  if (script_) {
    *made = next_variant(std::move(outputs));
  } else {
    own_.guards = guards_;
    const auto range = [](const Memo& memo) { return std::pair(memo.begin, memo.end); };
    if (last_script_) std::ranges::sort(own_.memos, {}, range);
    *made = {std::make_shared<const Transcript>(std::move(own_)), std::move(outputs),
             std::move(own_scalars_)};
  }
  made->region = make_region(graph_of(*made));
  script_ = made.get();
  return made;
}

}  // namespace gradfuse::detail
