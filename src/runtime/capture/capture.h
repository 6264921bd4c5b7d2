#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/capture_hooks.h"
#include "core/context.h"
#include "runtime/capture/feeds.h"
#include "runtime/capture/graph_builder.h"
#include "runtime/capture/stored.h"
#include "runtime/capture/tracer_pool.h"
#include "runtime/opaque/dependency_tracker.h"
#include "runtime/phase.h"

namespace gradfuse::detail {

/// How often a captured function runs in one call.
enum class Runs : uint8_t { Once, AnyNumberOfTimes, Mapped };

/// What a graph is for. One that is prepared or exported runs no code of the user's.
enum class Purpose : uint8_t { Call, Prepare, Export };

/// The scripts of a function's earlier captures, with which a new capture compares its nodes.
struct Scripts {
  /// The scripts from the oldest to the newest, and the position of the one to follow first. The
  /// list is empty on the first call.
  std::span<const ScriptPointer> known = {};
  size_t first = 0;
  /// The symbols of the arguments' sizes, and their values in this call.
  Shape symbols = {}, sizes = {};
  /// Whether the function's static values are those of the first script, so that an opaque function
  /// is expected to give results of the same shapes as there.
  bool have_same_statics = false;
};

struct CaptureOptions {
  /// What messages call the function.
  std::string name;
  /// The real arguments, which must outlive the capture.
  Leaves arguments = {};
  /// Whether reading a value makes the function go on eagerly, instead of raising.
  bool may_fall_back = false;
  /// Set if `compile` starts the capture. It is null for the capture of a transform's body.
  BackendPointer backend = {};
  Runs runs = Runs::Once;
  /// If set, it hears why the function cannot be one graph, before that raises or falls back.
  const FunctionRef<void(const std::string&)>* on_stop = nullptr;
  Purpose purpose = Purpose::Call;
  /// Set if the function will be entered again, and `finish_script` ends the capture.
  const Scripts* scripts = nullptr;
};

/// What a function did, as a graph.
struct Captured {
  Graph graph;
  Feeds feeds;
  std::vector<Guard> guards;
  /// The id of an enclosing capture or transform whose values the function closed over, or 0. The
  /// graph is valid only while that one is in progress.
  uint64_t scope = 0;
  /// Whether the graph depends on which of its inputs are the same tensor, as it does when a tape
  /// watches an input.
  bool depends_on_identity = false;
  /// The phase that the function was called in. It is set only if the function read the phase.
  std::optional<Phase> phase;

  /// Set by `finish_script`, which leaves `graph` empty, since the script's region has the graph.
  ScriptPointer script = {};
  std::vector<StoredTensor> stored = {};
};

/// While it exists, this thread's operations add nodes to a graph and give tracers.
class Capture final : public CaptureHooks {
 public:
  explicit Capture(CaptureOptions options);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  uint64_t id() const override { return level_.id; }
  void add_guard(const Guard& guard) override;
  void make_real(const Tensor& tracer) override;
  void note_effect() override;
  /// Ends the capture and lets the function go on eagerly, or raises if that is not allowed. `verb`
  /// and `object` tell the user what the function did, as in "read" and "a value".
  void stop(std::string_view verb, const std::string& object, std::string_view advice);
  const std::string& name() const { return options_.name; }
  bool fell_back() const { return level_.transparent; }
  /// The backend of the innermost compiled function around this capture, or null if there is none.
  BackendPointer backend() const;

  /// The purpose of the outermost capture, which applies to all those inside it.
  Purpose purpose() const {
    return outer_capture() ? outer_capture()->purpose() : options_.purpose;
  }

  /// Raises if an opaque `function` would be mapped over examples, prepared or exported.
  void admit_opaque(std::string_view function) const;
  /// Computes the real values of `tensors` in this call, so that the opaque `function` can run on
  /// them and show the shapes of its results. It runs the nodes captured so far, but assigns no
  /// variable and advances no generator.
  Tensors real_values(std::span<const Tensor> tensors, std::string_view function);

  /// Whether `address` lies among the local variables of the functions that are being captured.
  bool is_local(uintptr_t address) const;

  /// Makes the function run on `device`. If its tensors are elsewhere, this calls `stop`.
  void require_device(Device device);

  Tensor add_input(const TensorType& type) {
    if (type.device.is_cuda()) device_ = type.device;
    return add_input(type.dtype, type.shape, 0);
  }
  /// Makes a tracer for `node`. All tracers of one node share an id, so tapes see them as one
  /// tensor.
  Tensor tracer_for(NodeId node);
  /// The node that `tensor` stands for. A tensor from outside this capture becomes a new input.
  NodeId node_of(const Tensor& tensor);
  NodeIds nodes_of(std::span<const Tensor> tensors);
  /// Registers a tracer that was made elsewhere for one of this capture's nodes, so that it too
  /// gets its values if it is stored or the capture falls back.
  void adopt(const Tensor& tracer) { tracers_.adopt(tracer); }
  /// What the function gets in place of an argument: a tracer of `shape`, or a proxy.
  tree::Leaf add_argument(size_t leaf, const Shape& shape);
  Tensor add(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);
  Tensors add_several(Prim prim, std::span<const Tensor> inputs, const Attributes& attributes);

  Tensor read(const Variable& variable);
  void assign(const Variable& variable, const Tensor& value);
  /// Lists the variable in the feeds if it is not there yet, and returns its position. `read` and
  /// `assign` do this themselves.
  size_t note_use(const Variable& variable);
  /// Whether the variable is a holder that was made here, whose value is simply a tracer.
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
  /// Results of opaque calls that must stay outputs even if nothing uses them. Only running those
  /// functions shows whether they close over something that is differentiated. It is empty if the
  /// graph holds no gradient for an input or a variable.
  std::span<const NodeId> results_to_check() const;
  void depend_on_identity() {
    note_effect();
    captured_.depends_on_identity = true;
  }
  void depend_on_phase() {
    note_effect();
    captured_.phase = first_phase_;
  }

  /// Adds a tracker that records what runs eagerly inside `disable_capture`. If such a result
  /// enters the graph, the tracker says which tensors it was computed from.
  void add_tracker(std::shared_ptr<const DependencyTracker> tracker) {
    trackers_.push_back(std::move(tracker));
  }
  /// Tells this thread's captures and tapes that a value which they take for a constant was
  /// computed from the tensor or variable `id`, inside `disable_capture`.
  static void note_hidden_use(uint64_t id);

  /// Notes that the graph is valid only while `scope` is open.
  void limit_to(uint64_t scope);

  /// This and the next few functions implement `memo.h`. It is false while a memo's work runs,
  /// since memos do not nest: the outer key covers all of that work.
  bool has_script() const { return options_.scripts && !in_memo_; }
  bool takes_memos() const;
  void add_to_key(MemoKey& key, const Tensor& tensor) const {
    const TensorState* state = Access::state(tensor).get();
    if (state && state->capture == id())
      key.add(int64_t{state->node});
    else
      add_other_to_key(key, tensor);
  }
  /// Looks for a memo with this key at the current place in the script. If there is one, its nodes
  /// count as added and the work can be skipped. Otherwise it returns null.
  const Memo* repeat_memo(MemoKey& key) {
    key.is_deferred = level_.deferred != nullptr;
    return key.is_complete ? builder_.repeat_memo(key) : nullptr;
  }
  /// Runs work that `repeat_memo` has not found, and records a memo if later calls may skip it.
  Tensors run_memo(MemoKey& key, FunctionRef<Tensors()> work);
  std::shared_ptr<const void> remember(MemoKey& key,
                                       FunctionRef<std::shared_ptr<const void>()> make);
  /// Turns the sizes of a graph into those that this call's body sees.
  const Substitution& current_sizes() const { return current_sizes_; }
  bool has_same_statics() const { return has_script() && options_.scripts->have_same_statics; }
  GraphBuilder& builder() { return builder_; }

  /// Gives values to the tracers that the function has stored, after it has raised.
  void rescue();

  /// Ends the capture as `finish` does, but gives a script: a known one if it matches this call, or
  /// else a new one. With `fills_stored`, each tracer that something still holds is an output too.
  Captured finish_script(std::vector<NodeId> results, bool fills_stored);
  /// The graph's outputs are `results`, and then the values of the assigned variables. Its symbols
  /// are `symbols`, and then any that it took from an outer capture.
  Captured finish(std::span<const Tensor> results, const Shape& symbols);
  /// For the library's own functions, which use their inputs and nothing else.
  RegionPointer finish_closed(std::span<const Tensor> results, const Shape& symbols,
                              BackendPointer backend, const NamedComposite* composite = nullptr);

 private:
  /// A very long loop that is unrolled raises at this size, before it can use up the memory.
  static constexpr NodeId most_nodes = 1'024'000;

  struct VariableState {
    Tensor first_read = {};
    Tensor assigned = {};
  };

  /// `id` is that of the tracer, or 0 for a new one.
  Tensor add_input(DType dtype, const Shape& shape, uint64_t id);
  NodeId add_outside(const Tensor& tensor);
  /// Notes where an argument or a variable is.
  void note_device(const TensorType& type);
  void add_other_to_key(MemoKey& key, const Tensor& tensor) const;
  Capture* outer_capture() const;
  std::vector<NodeId> assigned_nodes();
  /// Drops the capture's own references to tracers, and returns those that something else holds.
  std::vector<Tensor> take_stored();
  void require_no_own_generator() const;
  /// Declares the symbols of a graph that has its outputs, and drops what those do not need.
  Graph finished(Graph graph, const Shape& symbols) const;
  /// Runs what has been captured, and gives each tracer its values.
  void fall_back(const std::string& reason);

  CaptureOptions options_;
  Level level_;
  Captured captured_;
  GraphBuilder builder_;
  std::shared_ptr<SizeLifetime> size_lifetime_;
  Substitution current_sizes_;
  /// The stack's address when the capture began. The function's local variables lie below it.
  uintptr_t stack_top_;
  Phase first_phase_ = this_context().phase;
  bool in_memo_ = false;
  /// The GPU of the latest input that is on one, which is the device of new tracers.
  Device device_;
  bool has_tensors_on_cpu_ = false;
  int64_t effects_ = 0;
  TracerPool tracers_;
  /// The tracers of the seed and of the first draw's number, for each generator in the feeds.
  std::vector<Tensor> draw_inputs_;
  std::vector<NodeId> opaque_results_;
  std::unordered_map<std::shared_ptr<const TensorState>, NodeId> outside_;
  std::vector<std::weak_ptr<const void>> own_generators_;
  std::unordered_map<uint64_t, size_t> variable_uses_;  // By variable id.
  std::vector<VariableState> variables_;                // As in the feeds.
  std::vector<std::shared_ptr<const DependencyTracker>> trackers_;
  // The values of the nodes that `real_values` has computed so far, and how many opaque calls with
  // effects those include. Its next call goes on from there.
  std::vector<Tensor> real_values_;
  size_t effects_seen_ = 0;
};

/// This thread's innermost capture, or null if operations run eagerly.
inline Capture* current_capture() { return static_cast<Capture*>(thread_state.capture); }

}  // namespace gradfuse::detail
