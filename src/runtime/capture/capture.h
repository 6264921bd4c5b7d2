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

/// What a capture has to compare itself with.
struct Scripts {
  /// As `GraphBuilder` takes them. There may be none yet.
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
  /// Set if `compile` makes it, and not a transform.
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
  /// Set if it closed over something that belongs to this capture or transform, and is valid only
  /// while that is open.
  uint64_t scope = 0;
  /// Whether it is valid only for calls in which the same inputs are one tensor.
  bool depends_on_identity = false;
  /// The phase that it was called in, if it asked.
  std::optional<Phase> phase;

  /// From `finish_script`, which leaves `graph` empty, since the script has it.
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
  /// Makes the function go on eagerly from here, or raises if it may not. The first two say what
  /// it does, as in "read" and "a value".
  void stop(std::string_view verb, const std::string& object, std::string_view advice);
  const std::string& name() const { return options_.name; }
  bool fell_back() const { return level_.transparent; }
  /// That of the innermost compiled function around this capture, or null if there is none.
  BackendPointer backend() const;

  /// That of the outermost capture.
  Purpose purpose() const {
    return outer_capture() ? outer_capture()->purpose() : options_.purpose;
  }

  /// Raises if an opaque `function` would be mapped over examples, prepared or exported.
  void admit_opaque(std::string_view function) const;
  /// What `tensors` are in this call, for the first run of an opaque `function`. It runs what has
  /// been captured, and assigns and draws nothing.
  Tensors real_values(std::span<const Tensor> tensors, std::string_view function);

  /// Whether `address` lies among the local variables of the functions that are being captured.
  bool is_local(uintptr_t address) const;

  Tensor add_input(const TensorType& type) { return add_input(type.dtype, type.shape, 0); }
  /// Each has the id that the node had before, if any.
  Tensor tracer_for(NodeId node);
  /// A tensor from outside becomes an input.
  NodeId node_of(const Tensor& tensor);
  NodeIds nodes_of(std::span<const Tensor> tensors);
  /// Takes charge of a further tracer for one of its nodes.
  void adopt(const Tensor& tracer) { tracers_.adopt(tracer); }
  /// What the function gets in place of an argument: a tracer of `shape`, or a proxy.
  tree::Leaf add_argument(size_t leaf, const Shape& shape);
  Tensor add(Prim prim, std::span<const Tensor> operands, const Attributes& attributes);
  Tensors add_several(Prim prim, std::span<const Tensor> inputs, const Attributes& attributes);

  Tensor read(const Variable& variable);
  void assign(const Variable& variable, const Tensor& value);
  /// The position of a variable among the feeds. Reading and assigning imply this.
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
  /// If there is one: the results of calls that reach opaque functions. Those have to run, to show
  /// whether they close over a source.
  std::span<const NodeId> results_to_check() const;
  void depend_on_identity() {
    note_effect();
    captured_.depends_on_identity = true;
  }
  void depend_on_phase() {
    note_effect();
    captured_.phase = first_phase_;
  }

  /// `tracker` sees what runs for real while this capture is disabled.
  void add_tracker(std::shared_ptr<const DependencyTracker> tracker) {
    trackers_.push_back(std::move(tracker));
  }
  /// Tells this thread's captures and tapes that a constant was computed there from `id`.
  static void note_hidden_use(uint64_t id);

  /// Notes that the graph is valid only while `scope` is open.
  void limit_to(uint64_t scope);

  /// These serve `memos.h`. A capture has no script while it is in a memo, which has one key for
  /// all.
  bool has_script() const { return options_.scripts && !in_memo_; }
  bool takes_memos() const;
  void add_to_key(MemoKey& key, const Tensor& tensor) const {
    const TensorState* state = Access::state(tensor).get();
    if (state && state->capture == id())
      key.add(int64_t{state->node});
    else
      add_other_to_key(key, tensor);
  }
  /// The script's memo for this key, whose nodes then count as added, or null.
  const Memo* repeat_memo(MemoKey& key) {
    key.is_deferred = level_.deferred != nullptr;
    return key.is_complete ? builder_.repeat_memo(key) : nullptr;
  }
  /// For a key that `repeat_memo` has not found.
  Tensors run_memo(MemoKey& key, FunctionRef<Tensors()> work);
  std::shared_ptr<const void> remember(MemoKey& key,
                                       FunctionRef<std::shared_ptr<const void>()> make);
  /// Turns the sizes of a graph into those that this call's body sees.
  const Substitution& current_sizes() const { return current_sizes_; }
  bool has_same_statics() const { return has_script() && options_.scripts->have_same_statics; }
  GraphBuilder& builder() { return builder_; }

  /// Gives values to the tracers that the function has stored, after it has raised.
  void rescue();

  /// As `finish`, but it gives a script, which is a known one if that serves. With `fills_stored`,
  /// each tracer that something still holds is an output too.
  Captured finish_script(std::vector<NodeId> results, bool fills_stored);
  /// The graph's outputs are `results`, and then the values of the assigned variables. Its symbols
  /// are `symbols`, and then any that it took from an outer capture.
  Captured finish(std::span<const Tensor> results, const Shape& symbols);
  /// For the library's own functions, which use their inputs and nothing else.
  RegionPointer finish_closed(std::span<const Tensor> results, const Shape& symbols,
                              BackendPointer backend, const NamedComposite* composite = nullptr);

 private:
  static constexpr NodeId most_nodes = 1'024'000;

  struct VariableState {
    Tensor first_read = {};
    Tensor assigned = {};
  };

  /// `id` is that of the tracer, or 0 for a new one.
  Tensor add_input(DType dtype, const Shape& shape, uint64_t id);
  NodeId add_outside(const Tensor& tensor);
  void add_other_to_key(MemoKey& key, const Tensor& tensor) const;
  Capture* outer_capture() const;
  std::vector<NodeId> assigned_nodes();
  /// Drops its own hold on tracers, and returns those that something else holds.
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
  /// Everything that the function puts on the stack lies below this.
  uintptr_t stack_top_;
  Phase first_phase_ = this_context().phase;
  bool in_memo_ = false;
  int64_t effects_ = 0;
  TracerPool tracers_;
  /// Two for each of the feeds' draws.
  std::vector<Tensor> draw_inputs_;
  std::vector<NodeId> opaque_results_;
  std::unordered_map<std::shared_ptr<const TensorState>, NodeId> outside_;
  std::vector<std::weak_ptr<const void>> own_generators_;
  std::unordered_map<uint64_t, size_t> variable_uses_;  // By variable id.
  std::vector<VariableState> variables_;                // As in the feeds.
  std::vector<std::shared_ptr<const DependencyTracker>> trackers_;
  // How far `real_values` has come.
  std::vector<Tensor> real_values_;
  size_t effects_seen_ = 0;
};

/// This thread's innermost capture, or null if operations run eagerly.
inline Capture* current_capture() { return static_cast<Capture*>(thread_state.capture); }

}  // namespace gradfuse::detail
