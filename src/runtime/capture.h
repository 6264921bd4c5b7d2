#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/capture_hooks.h"
#include "core/context.h"
#include "runtime/feeds.h"
#include "runtime/phase.h"
#include "runtime/watcher.h"

namespace gradfuse::detail {

/// How often a captured function runs in one call.
enum class Runs : uint8_t { Once, AnyNumberOfTimes, InLanes };

/// What a graph is for. One that is prepared or exported runs no code of the user's.
enum class Purpose : uint8_t { Call, Prepare, Export };

struct CaptureOptions {
  /// What messages call the function.
  std::string name;
  /// The real arguments, which must outlive the capture.
  Leaves arguments = {};
  /// Whether reading a value makes the function go on eagerly, instead of raising.
  bool may_fall_back = false;
  /// Set if `compile` makes it, and not a transform.
  BackendPointer backend = {};
  Runs runs = Runs::Once;
  /// If set, and reading a value raises, it gets the reason.
  std::string* reason_to_stop = nullptr;
  Purpose purpose = Purpose::Call;
};

/// What a function did, as a graph.
struct Captured {
  Graph graph;
  Feeds feeds;
  std::vector<Guard> guards;
  /// Set if it closed over something that belongs to this capture or transform, and is valid only
  /// while that is open.
  uint64_t scope = 0;
  /// Whether it is valid only for calls in which the same inputs are one tensor.
  bool depends_on_identity = false;
  /// The phase that it was called in, if it asked.
  std::optional<Phase> phase;
};

/// While it exists, this thread's operations add nodes to a graph and give stand-ins.
class Capture final : public CaptureHooks {
 public:
  explicit Capture(CaptureOptions options);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  uint64_t id() const override { return level_.id; }
  void add_guard(const Guard& guard) override;
  void make_real(const Tensor& stand_in) override;
  bool fell_back() const { return level_.transparent; }
  /// That of the innermost compiled function around this capture, or null if there is none.
  BackendPointer backend() const;

  /// That of the outermost capture.
  Purpose purpose() const {
    return outer_capture() ? outer_capture()->purpose() : options_.purpose;
  }

  /// Raises if an opaque `function` would be mapped over lanes, prepared or exported.
  void admit_opaque(std::string_view function) const;
  /// What `tensors` are in this call, for the first run of an opaque `function`. It runs what has
  /// been captured, and assigns and draws nothing.
  Tensors real_values(std::span<const Tensor> tensors, std::string_view function);

  Tensor add_input(const TensorType& type);
  /// What the function gets in place of an argument: a stand-in of `shape`, or a proxy.
  tree::Leaf add_argument(size_t leaf, const Shape& shape);
  Tensor add(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);
  Tensors add_call(std::span<const Tensor> inputs, const Attributes& attributes);

  Tensor read(const Variable& variable);
  void assign(const Variable& variable, const Tensor& value);
  /// The position of a variable among the feeds. Reading and assigning imply this.
  size_t note_use(const Variable& variable);
  /// Whether the variable is a holder that was made here, whose value is simply a stand-in.
  bool owns(const Variable& variable) const;
  std::pair<Tensor, Tensor> reserve_draws(const Generator& generator, int64_t count);

  /// Notes a generator that was made here. Its draws are constants, so it must not outlive the
  /// call.
  void note_own_generator(std::weak_ptr<const void> generator) {
    own_generators_.push_back(std::move(generator));
  }

  /// Notes that a tape watches `tensor`, so that it matters which inputs are that very tensor.
  void note_watched(const Tensor& tensor);
  /// Notes that the graph holds a gradient with respect to `source`.
  void note_differentiated(const tree::Leaf& source);
  /// If there is one: the results of calls that reach opaque functions. Those have to run, to show
  /// whether they close over a source.
  Tensors results_to_check() const;
  void depend_on_identity() { captured_.depends_on_identity = true; }
  void depend_on_phase() { captured_.phase = first_phase_; }

  /// `watcher` sees what runs for real while this capture is disabled.
  void add_watcher(std::shared_ptr<const Watcher> watcher) {
    watchers_.push_back(std::move(watcher));
  }
  /// Tells this thread's captures and tapes that a constant was computed there from `id`.
  static void note_hidden_use(uint64_t id);

  /// Notes that the graph is valid only while `scope` is open.
  void limit_to(uint64_t scope);

  /// The graph's outputs are `results`, and then the values of the assigned variables. Its symbols
  /// are `symbols`, and then any that it took from an outer capture.
  Captured finish(std::span<const Tensor> results, const Shape& symbols);
  /// For the library's own functions, which use their inputs and nothing else.
  RegionPointer finish_closed(std::span<const Tensor> results, const Shape& symbols,
                              BackendPointer backend);

 private:
  struct VariableState {
    Tensor first_read = {};
    Tensor assigned = {};
  };

  NodeId node_of(const Tensor& tensor);
  NodeIds nodes_of(std::span<const Tensor> tensors);
  Tensor stand_in_for(NodeId node);
  void forget_if_dropped(NodeId node);
  Capture* outer_capture() const;
  std::vector<NodeId> assigned_nodes();
  /// Runs what has been captured, and gives each stand-in its values.
  void fall_back(const std::string& reason);

  CaptureOptions options_;
  Level level_;
  Captured captured_;
  Phase first_phase_ = this_context().phase;
  std::vector<Tensor> stand_ins_;  // By node.
  std::unordered_map<std::shared_ptr<const TensorState>, NodeId> outside_;
  std::vector<std::weak_ptr<const void>> own_generators_;
  std::unordered_map<uint64_t, size_t> variable_uses_;  // By variable id.
  std::vector<VariableState> variables_;                // As in the feeds.
  std::vector<std::shared_ptr<const Watcher>> watchers_;
  // How far `real_values` has come.
  std::vector<Tensor> real_values_;
  size_t effects_seen_ = 0;
};

/// This thread's innermost capture, or null if operations run eagerly.
inline Capture* current_capture() { return static_cast<Capture*>(capture_hooks); }

}  // namespace gradfuse::detail
