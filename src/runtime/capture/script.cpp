#include "runtime/capture/script.h"

#include <algorithm>

#include "core/number.h"
#include "runtime/opaque/opaque.h"

namespace gradfuse::detail {
namespace {

bool same_callee(const Subgraph& a, const Subgraph& b);

/// The values of two constants may differ, and two callees need only compute the same.
bool agree(const Attributes& a, const Attributes& b) {
  if (same_but_for_value(a, b)) return true;
  const auto *first = a.find<attr::Call>(), *second = b.find<attr::Call>();
  return first && second && same(first->sizes, second->sizes) &&
         same_callee(*first->callee, *second->callee);
}

/// `renamed` turns the symbols of `b` into those of `a`.
bool same_graph(const Graph& a, const Graph& b, const Substitution& renamed) {
  if (a.size() != b.size() || a.outputs != b.outputs) return false;
  for (NodeId id = 0; id < a.size(); ++id) {
    const Attributes& first = a[id].attributes();
    const Attributes second = with_sizes(b[id].attributes(), renamed);
    if (a[id].prim != b[id].prim || a[id].operands != b[id].operands ||
        !(a[id].prim == Prim::Call ? agree(first, second) : same(first, second)))
      return false;
  }
  return true;
}

bool same_control(const Control& a, const Control& b, const Substitution& renamed) {
  const auto same_body = [&](const Graph& first, const Graph& second) {
    return same_graph(first, second, renamed);
  };
  return a.kind == b.kind && a.constants == b.constants && a.carries == b.carries &&
         a.reverse == b.reverse && same(a.length, renamed(b.length)) &&
         (!a.host || a.host->form() == b.host->form()) &&
         std::ranges::equal(a.bodies, b.bodies, same_body);
}

bool same_callee(const Subgraph& a, const Subgraph& b) {
  if (a.name() != b.name() || a.graph().symbols.size() != b.graph().symbols.size() ||
      !a.control() != !b.control() || !a.composite() != !b.composite() ||
      a.is_never_inlined() != b.is_never_inlined())
    return false;
  // The backend matters only for a callee that is never inlined, which is always a region. Any
  // other callee is compiled as a part of its caller.
  if (a.is_never_inlined() &&
      static_cast<const Region&>(a).backend() != static_cast<const Region&>(b).backend())
    return false;
  const Substitution renamed(b.graph().symbols, a.graph().symbols);
  return a.control() ? same_control(*a.control(), *b.control(), renamed)
                     : same_graph(a.graph(), b.graph(), renamed);
}

}  // namespace

void MemoKey::add(const Dim& size) {
  add(int64_t{size.is_symbolic()});
  if (size.is_symbolic())
    sizes.push_back(size);
  else
    add(hint(size));
}

void MemoKey::add(const Shape& shape) {
  add(std::ssize(shape));
  for (const Dim& size : shape) add(size);
}

void MemoKey::add(const TensorType& type) {
  add(static_cast<int64_t>(type.dtype));
  add(type.shape);
}

void MemoKey::add(std::string_view text) {
  add(std::ssize(text));
  words.append(text.begin(), text.end());
}

void MemoKey::add(const std::vector<bool>& mask) {
  add(std::ssize(mask));
  words.append(mask.begin(), mask.end());
}

bool is_same_node(const Node& node, Prim prim, const NodeIds& operands,
                  const Attributes& attributes) {
  if (node.prim != prim || node.operands != operands) return false;
  const Attributes* own = node.held_attributes.get();
  return !own || agree(*own, attributes);
}

}  // namespace gradfuse::detail
