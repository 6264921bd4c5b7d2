#include <set>

#include "compiler/explain.h"

namespace gradfuse::detail {
namespace {

/// Quotes a label, with escapes so that Graphviz takes nothing in a user's text for syntax.
std::string quoted(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') result += '\\';
    if (character == '\n') {
      result += "\\n";
    } else if (character == '&') {
      result += "&amp;";
    } else {
      result += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
    }
  }
  return result + '"';
}

class Picture {
 public:
  Picture(const Profile& profile, std::span<const std::string> input_names)
      : profile_(profile), graph_(profile.graph), input_names_(input_names) {}

  std::string draw(const std::string& title) {
    text_ = fmt::format("digraph {{\n  label={}; labelloc=t; fontname=Helvetica; ranksep=0.25\n",
                        quoted(title));
    text_ +=
        "  node [shape=box, style=\"rounded,filled\", fillcolor=white, fontname=Helvetica, "
        "fontsize=10, height=0.3]\n  edge [arrowsize=0.6]\n";
    for (size_t i = 0; i < profile_.kernels.size(); ++i) draw_kernel(i);
    for (size_t i = 0; i < graph_.inputs().size(); ++i)
      draw_node(graph_.inputs()[i], input_names_[i], ", fillcolor=\"#fff4d6\"");
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_hidden(id)) draw_node(id, label_of(id));
    }
    for (const NodeId id : drawn_) {
      for (const NodeId operand : graph_[id].operands) draw_edge(operand, fmt::format("n{}", id));
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      text_ += fmt::format("  out{0} [label=\"output {0}\", fillcolor=\"#dff3df\"]\n", i);
      draw_edge(graph_.outputs[i], fmt::format("out{}", i));
    }
    return text_ + "}\n";
  }

 private:
  /// Views and constants do no work, so they are left out unless a kernel copies them.
  bool is_hidden(NodeId id) const {
    const PrimKind kind = info(graph_[id].prim).kind;
    return kind == PrimKind::View || kind == PrimKind::Source || graph_[id].prim == Prim::Result;
  }

  std::string label_of(NodeId id) const {
    const Node& node = graph_[id];
    return node.prim == Prim::Call ? node.callee()->name() : std::string(info(node.prim).name);
  }

  void draw_node(NodeId id, const std::string& label, std::string_view style = "") {
    if (!drawn_.insert(id).second) return;
    text_ += fmt::format(
        "  n{} [label={}{}]\n", id,
        quoted(has_several_results(graph_[id].prim) ? label
                                                    : label + "\n" + to_string(graph_[id].type())),
        style);
  }

  void draw_kernel(size_t position) {
    const KernelRecord& kernel = profile_.kernels[position];
    text_ += fmt::format(
        "  subgraph cluster_{} {{\n  label=\"kernel {}: {}\"; labeljust=l; labelloc=b; "
        "fontsize=10; "
        "style=filled; fillcolor=\"#e3edfb\"; color=\"#7a9cd0\"\n",
        position, position + 1, spell_amount(kernel.seconds, "s"));
    for (const NodeId id : kernel.nodes) {
      if (graph_[id].prim != Prim::Input) draw_node(id, label_of(id));
    }
    text_ += "  }\n";
  }

  void draw_edge(NodeId from, const std::string& to) {
    while (!drawn_.contains(from) && !graph_[from].operands.empty())
      from = graph_[from].operands[0];
    if (drawn_.contains(from)) text_ += fmt::format("  n{} -> {}\n", from, to);
  }

  const Profile& profile_;
  const Graph& graph_;
  std::span<const std::string> input_names_;
  std::set<NodeId> drawn_;
  std::string text_;
};

}  // namespace

std::string to_graphviz(const Profile& profile, const std::string& title,
                        std::span<const std::string> input_names) {
  return Picture(profile, input_names).draw(title);
}

}  // namespace gradfuse::detail
