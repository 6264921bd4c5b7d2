#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/diagnostics.h"
#include "core/plan_bytes.h"
#include "core/support/long_list.h"
#include "core/tensor_state.h"
#include "ir/prim.h"

namespace gradfuse::detail {

using NodeId = uint32_t;
using NodeIds = SmallVector<NodeId, 4>;

struct Node {
  Prim prim;
  NodeIds operands;
  // Attributes and types are larger than the rest of a node. To save memory, nearby nodes with
  // equal ones share a single copy.
  std::shared_ptr<const Attributes> held_attributes;  // Null if the primitive has none.
  std::shared_ptr<const TensorType> held_type;
  Origin origin;

  const Attributes& attributes() const;
  template <class T>
  const T& as() const {
    return held_attributes->as<T>();
  }
  /// Null unless it is a call.
  const Subgraph* callee() const {
    return prim == Prim::Call ? as<attr::Call>().callee.get() : nullptr;
  }
  size_t result_count() const { return count_results(prim, attributes()); }
  const TensorType& type() const { return *held_type; }
};

/// A computation as a list of nodes. A node's operands come before it, so every pass is a loop.
class Graph {
 public:
  /// Appends a node, after checking that its operands suit it.
  NodeId add(Prim prim, const NodeIds& operands, const Attributes& attributes = {},
             const Origin& origin = {});
  NodeId add_input(const TensorType& type);
  /// The nodes that hold the results of `node`. If it has several, this appends a `Result` node for
  /// each. Otherwise the only entry is `node` itself.
  std::vector<NodeId> add_results(NodeId node);
  /// Appends a node that has been checked already, and found to have this type.
  NodeId add_checked(Prim prim, const NodeIds& operands, const Attributes& attributes,
                     const TensorType& type, const Origin& origin);

  /// Appends a copy of another graph's node. `renamed` gives the ids here of that graph's nodes.
  NodeId add_copy(const Node& node, std::span<const NodeId> renamed,
                  const Substitution& sizes = {});

  const Node& operator[](NodeId id) const { return nodes_[id]; }
  NodeId size() const { return static_cast<NodeId>(nodes_.size()); }
  const std::vector<NodeId>& inputs() const { return inputs_; }

  /// The type that `add` would give the node.
  TensorType infer(Prim prim, const NodeIds& operands, const Attributes& attributes) const;

  std::vector<NodeId> outputs;
  /// The symbols that the nodes may use. Whoever runs the graph gives a value for each.
  Shape symbols;
  /// The positions of the inputs that are likely to be the same from call to call: variables that
  /// the graph does not assign. It is only a hint, which passes drop.
  std::vector<size_t> steady;

 private:
  LongList<Node> nodes_;
  std::vector<NodeId> inputs_;
};

/// Whether running a graph calls the user's own functions, and whether those have effects. The
/// values are ordered, so the maximum of two describes a graph that contains both.
enum class HostCalls : uint8_t { None, Pure, WithEffects };

/// Code that a graph calls and cannot see into.
class HostFunction {
 public:
  virtual ~HostFunction() = default;

  virtual const std::string& name() const = 0;
  /// A key that is equal for two functions which do the same with the same inputs.
  virtual const std::string& form() const { return name(); }
  /// `None` is for the library's own functions, which have no derivative. They must treat all but
  /// the last axes as a batch, so that `vmap` can add one.
  virtual HostCalls host_calls() const = 0;
  /// Takes real tensors, which it may keep, and gives contiguous ones of the `results` types.
  virtual Tensors run(std::span<const Tensor> inputs,
                      std::span<const TensorType> results) const = 0;
};

/// What a `vmap` has mapped over its examples, for a backend that gives each of those a thread.
struct PerExample {
  /// It has no symbols.
  Graph graph;
  /// Which of its inputs differ between examples. All its outputs do.
  std::vector<bool> mapped;
};

/// A callee with bodies: a loop, a branch, an opaque call, a checkpoint or a custom rule. Inlining
/// it like a plain call would lose its control flow or its special derivative.
struct Control {
  enum class Kind : uint8_t {
    /// A loop of `length` iterations. The body takes the constants, the carries (the values that
    /// one iteration passes to the next) and a slice of each other input. It gives the next
    /// carries, and then a slice of each other output.
    Scan,
    /// A loop like `Scan`, but with no slices. It runs while the first carry is true. Unless
    /// `length` is 0, it is known to end within that many iterations.
    While,
    /// The first body runs if the first input is true, or else the second. Both take every input.
    Cond,
    /// Runs its body with a size that only the run tells: the symbol `own_size` gets any value from
    /// the first input, an `int64`, up. The results must not depend on which. Unless `length` is 0,
    /// the first input is at most that. This gives the gradient of a `While` its memory.
    Sized,
    /// It runs `host`. The body only declares the inputs and the outputs.
    Opaque,
    /// These three are "wrappers": they compute their first body, and differ only in their
    /// derivatives. A custom rule is a second body, which takes the same inputs and then more. For
    /// `CustomJvp` it takes a tangent for each input but the constants, and gives the outputs'
    /// tangents. For `CustomVjp` it takes a gradient for each output, and gives the gradients of
    /// the inputs but the constants.
    Checkpoint,
    CustomJvp,
    CustomVjp,
    /// A wrapper that gives its inputs but the constants, which must be a root of its second body.
    /// Its derivatives are those of that root in the constants. The other bodies take the same
    /// inputs and then a right-hand side. The third solves with the second one's Jacobian, and the
    /// fourth, if there is one, with its transpose. Neither is ever differentiated.
    Implicit,
  };

  Kind kind;
  /// Each body has been through `flatten_calls`.
  std::vector<Graph> bodies = {};
  size_t constants = 0;
  size_t carries = 0;
  Dim length = 0;
  bool reverse = false;
  std::shared_ptr<const HostFunction> host = {};
  Dim own_size = 0;
  /// May be set for a `Checkpoint` whose body is the batched form of this function. Whatever
  /// changes the inputs or the outputs of the body has to reset it.
  std::shared_ptr<const PerExample> per_example = {};
  /// May be set for a `Checkpoint` whose body has a forward mode. A gradient in a few numbers then
  /// comes from their tangents, which follow the body's loops as they run and need no stacks.
  bool prefers_tangents = false;
  /// May be set for a `Checkpoint` whose body chooses its own steps, as `odeint` does. It gives a
  /// body with the same inputs and outputs, whose steps are short enough for that many derivatives
  /// of it. So a higher derivative costs nothing until it is taken.
  std::function<Graph(size_t derivatives)> refined = {};

  /// A symbol is never taken to be 0 or 1, so `own_size` is at least this.
  static constexpr int64_t least_own_size = 2;

  /// Applies a transform to the bodies, and to those that `refined` will give. So it must own what
  /// it uses. `derivatives` is how many it takes of a body.
  void transform_bodies(const std::function<Graph(const Graph&)>& transform,
                        size_t derivatives = 0);

  bool is_loop() const { return kind <= Kind::While; }
  /// Whether it runs one body once, in a way that its first input decides.
  bool is_branch() const { return kind == Kind::Cond || kind == Kind::Sized; }
  bool is_wrapper() const { return kind >= Kind::Checkpoint; }
  bool is_sliced_input(size_t input) const {
    return kind == Kind::Scan && input >= constants + carries;
  }
  bool is_sliced_output(size_t output) const { return kind == Kind::Scan && output >= carries; }
};

/// Marks a callee as a well-known operation, such as attention. A call of it stays one node until a
/// backend compiles the graph, so that the backend can run it in a way of its own. The callee's
/// graph is the plain way. `ir/composites.h` lists those that backends look for.
struct NamedComposite {
  std::string_view name;
  Axes settings;
  /// How many of the callee's inputs are those of the operation.
  size_t input_count;
  /// Set if the callee computes a derivative of the operation. It then takes further inputs, and
  /// computes again whatever it needs of the operation itself.
  bool is_derivative = false;
  /// For a first derivative in reverse mode: whether it gives the gradient of each input. Its
  /// further inputs are then the result and the gradient of that. Empty for any other callee.
  std::vector<bool> gradients = {};
};

class Executable;

/// A graph that a `Call` refers to.
class Subgraph {
 public:
  Subgraph(std::string name, Graph graph);
  /// For a callee that runs `model` in some way that `graph` does not show.
  Subgraph(std::string name, Graph graph, const Subgraph& model)
      : Subgraph(std::move(name), std::move(graph)) {
    host_calls_ = model.host_calls_;
    has_checks_to_keep_ = model.has_checks_to_keep_;
  }
  /// Makes a control callable. `graph()` then computes nothing: it only declares the inputs, the
  /// outputs, and the symbols of all the bodies.
  explicit Subgraph(Control control);
  virtual ~Subgraph() = default;

  const std::string& name() const { return name_; }
  const Graph& graph() const { return graph_; }
  /// Null unless it is a named composite.
  virtual const NamedComposite* composite() const { return nullptr; }
  const Control* control() const { return control_.get(); }
  HostCalls host_calls() const { return host_calls_; }
  /// Whether running it involves a node for which `is_check_to_keep` holds.
  bool has_checks_to_keep() const { return has_checks_to_keep_; }
  /// Whether `is_real_graph` holds for its graphs.
  bool is_real() const { return is_real_; }
  /// The `footprint` of its graphs.
  size_t bytes() const { return counted_.bytes(); }

  /// Whether calls of it survive `flatten_calls`. Such a call runs the callee's own `executable`.
  virtual bool is_never_inlined() const { return false; }
  virtual const Executable& executable(Device device = {}) const;
  /// Whether it is never inlined or is opaque. A backend cannot compile such a callee into its
  /// caller, and can only `run` it.
  bool is_closed() const { return is_never_inlined() || (control_ && control_->host); }
  Tensors run(std::span<const Tensor> inputs, std::span<const int64_t> sizes) const;

 private:
  std::string name_;
  Graph graph_;
  std::unique_ptr<const Control> control_;
  HostCalls host_calls_ = HostCalls::None;
  bool has_checks_to_keep_ = false;
  bool is_real_ = true;
  PlanBytes counted_;
};

/// For code whose memory is fixed: a size that serves every run of a `Control::Kind::Sized` with
/// this `length`. Raises if it has no bound.
Dim largest_own_size(const Dim& length);

/// The control that a call applies, in the caller's symbols.
Control control_of(const attr::Call& call);

/// A graph with these types, for a callee that computes its outputs in some other way.
Graph declaration(std::span<const TensorType> inputs, std::span<const TensorType> outputs);

std::vector<TensorType> input_types(const Graph& graph);
std::vector<TensorType> output_types(const Graph& graph);
HostCalls host_calls_in(const Graph& graph);

/// Whether a backend can take the graph as it is: it has no complex value and no `LOWERED`
/// primitive, at any depth.
bool is_real_graph(const Graph& graph);
/// An estimate of the graph's memory in bytes. It leaves out callees, and assumes that the nodes
/// share no types or attributes.
size_t footprint(const Graph& graph);
/// The first node that fits, at any depth of calls, or null.
const Node* find_node(const Graph& graph, bool (*fits)(const Node&));
/// The first callee at any depth that is closed, or null.
const Subgraph* find_closed_callee(const Graph& graph);
/// For each node, how often it is an operand or an output.
std::vector<int> count_uses(const Graph& graph);

/// Counts the arithmetic operations of a node, where `sizes` gives the symbols their values. A
/// `while` counts as one iteration, since the real number is not known.
int64_t count_operations(const Graph& graph, NodeId id, const Substitution& sizes);

/// The symbols that the graph's nodes use.
Shape used_symbols(const Graph& graph);

/// Whether each node is one of `roots`, or something that they are computed from.
std::vector<bool> ancestors(const Graph& graph, std::span<const NodeId> roots);

/// Raises unless the operands, types, outputs and symbols of the graph are consistent.
void verify(const Graph& graph);

/// The public operations that the nodes are parts of, each once.
std::vector<std::string> operations_of(const Graph& graph, std::span<const NodeId> nodes);

std::string to_string(const Node& node);
std::string to_string(const Graph& graph);

}  // namespace gradfuse::detail
