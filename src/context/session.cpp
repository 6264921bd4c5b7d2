#include "context/session.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "autodiff/tape/tape.h"
#include "runtime/capture/capture.h"
#include "runtime/dispatch/apply.h"
#include "runtime/dispatch/values.h"

namespace gradfuse {
namespace detail {

struct SessionContents {
  struct Entry {
    Tensor value;
    /// What `gradient` differentiates with respect to for this handle: the tensor, or the variable
    /// that it was read from.
    tree::Leaf source;
  };

  RefIdentity identity = {};
  std::vector<Entry> tensors = {};
  std::vector<int64_t> nats = {};
  /// The handles that tensors in traces have been given, by the tensor's id.
  std::unordered_map<uint64_t, TensorRef> traced = {};
  std::shared_ptr<Tape> tape = std::make_shared<Tape>(TapeOptions(), Tape::Extent::Gradients);

  TensorRef add(const Tensor& value, const std::optional<tree::Leaf>& source = {}) {
    const Tensor own = unborrowed(value);
    tensors.push_back({own, source.value_or(own)});
    return {std::ssize(tensors) - 1, identity};
  }

  /// Raises unless the handle is valid in this session. `position` is its place in a list of
  /// handles, if it is in one, for the message.
  template <class Ref>
  void check(const Ref& ref, std::optional<size_t> position = {}) const {
    using enum HandleError::Kind;
    constexpr bool is_tensor = std::same_as<Ref, TensorRef>;
    const auto refuse = [&](HandleError::Kind kind, const std::string& problem) {
      const std::string which =
          position ? fmt::format("handle {} of the list", *position) : "the handle";
      throw HandleError(
          with_origin(fmt::format("{}, a {} with id {}, {}", which,
                                  is_tensor ? "TensorRef" : "NatRef", ref.id, problem)),
          kind);
    };
    const int64_t count = is_tensor ? std::ssize(tensors) : std::ssize(nats);
    if (ref.identity.owner == 0) refuse(no_owner, "has no owner");
    if (ref.identity.owner != identity.owner) refuse(foreign, "belongs to another session");
    if (ref.identity.generation != identity.generation)
      refuse(stale, fmt::format("is of generation {}, but the session is in generation {}",
                                ref.identity.generation, identity.generation));
    if (ref.id < 0 || ref.id >= count)
      refuse(out_of_range, fmt::format("is out of range: the session has {} of those", count));
  }

  const Entry& operator[](const TensorRef& ref) const {
    return tensors[static_cast<size_t>(ref.id)];
  }
  int64_t& operator[](const NatRef& ref) { return nats[static_cast<size_t>(ref.id)]; }

  /// Makes the calling thread the tape's owner, and returns the tape. Raises under capture.
  Tape& own_tape() const {
    if (current_capture())
      fail<compiler::GraphCaptureError>(
          "a session keeps its tensors, so it cannot compute under capture. Apply the compiled "
          "function");
    tape->adopt();
    return *tape;
  }
};

struct SessionState : SessionContents {
  std::atomic<std::thread::id> user = {};
  int uses = 0;
  /// If the session is destroyed or assigned to while it is in use, the state owns itself through
  /// this pointer, and the last `Held` frees it.
  std::unique_ptr<SessionState> orphan = {};
};

namespace {

/// Gives this thread sole use of a session's state for a scope, and may be nested. It raises, and
/// does not wait, if another thread is using the session.
class Held {
 public:
  explicit Held(const Session& session) : state_(Access::state(session).get()) {
    if (!state_) fail("needs a session, but got a moved-from one");
    std::thread::id user;
    if (!state_->user.compare_exchange_strong(user, std::this_thread::get_id()) &&
        user != std::this_thread::get_id())
      fail("one thread may use a session at a time, but another is using it");
    ++state_->uses;
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() {
    if (--state_->uses > 0) return;
    const std::unique_ptr<SessionState> last = std::move(state_->orphan);
    state_->user = std::thread::id();
  }

  SessionContents& operator*() const { return *state_; }
  SessionContents* operator->() const { return state_; }

 private:
  SessionState* state_;
};

void let_go(std::unique_ptr<SessionState> state) {
  if (SessionState* own = state.get(); own && own->uses > 0) own->orphan = std::move(state);
}

int64_t natural(int64_t n) {
  if (n < 0) fail("needs a natural number, but got {}", n);
  return n;
}

}  // namespace

void add_references(Session& session, OpTrace& trace) {
  const Held held(session);
  SessionContents& state = *held;
  const auto refer = [&](const Tensor& tensor) {
    if (!tensor.defined()) return TensorRef();
    // A borrowed tensor may have changed since it was last seen.
    if (is_borrowed(tensor)) return state.add(tensor);
    const auto found = state.traced.find(id_of(tensor));
    return found == state.traced.end() ? state.traced[id_of(tensor)] = state.add(tensor)
                                       : found->second;
  };
  std::ranges::transform(trace.inputs, std::back_inserter(trace.input_refs), refer);
  std::ranges::transform(trace.outputs, std::back_inserter(trace.output_refs), refer);
}

std::vector<TensorRef> apply_in(Session& session, const std::vector<AnyRef>& refs,
                                SessionFunction function) {
  const Held state(session);
  std::optional<Tape::Attachment> attachment;
  std::vector<Tensor> arguments;
  {
    const OpScope op("apply", Place());
    session.validate(refs);
    attachment.emplace(state->own_tape());
    for (const AnyRef& ref : refs) {
      const auto* tensor = std::get_if<TensorRef>(&ref);
      arguments.push_back(tensor ? (*state)[*tensor].value
                                 : constant({int64}, (*state)[std::get<NatRef>(ref)]));
    }
  }
  std::vector<Tensor> results;
  for (const tree::Leaf& leaf : function(arguments)) results.push_back(leaf.value());
  const OpScope op("apply", Place());
  if (!std::ranges::all_of(results, &Tensor::defined)) raise_undefined();
  std::vector<TensorRef> handles;
  for (const Tensor& result : results) handles.push_back(state->add(result));
  return handles;
}

}  // namespace detail

using namespace detail;

Session::Session() : state_(std::make_unique<SessionState>()) {
  state_->identity = {fresh_id(), 0};
}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept {
  let_go(std::exchange(state_, std::move(other.state_)));
  return *this;
}
Session::~Session() { let_go(std::move(state_)); }

TensorRef Session::input(const Tensor& tensor) {
  const OpScope op("input", Place());
  const Held held(*this);
  SessionContents& state = *held;
  Tape& tape = state.own_tape();
  // The alias has a new id, so that a tensor that is given twice makes two separate sources.
  const Tensor own = detail::apply(Prim::Alias, {unborrowed(tensor)});
  tape.watch(own);
  return state.add(own);
}

TensorRef Session::use(const Variable& variable) {
  const OpScope op("use", Place());
  const Held held(*this);
  SessionContents& state = *held;
  Tape& tape = state.own_tape();
  const Tape::Attachment attachment(tape);
  tape.watch(variable);
  return state.add(variable.value(), variable);
}

std::vector<TensorRef> Session::apply_flat(const std::vector<AnyRef>& refs,
                                           SessionFunction function) {
  return apply_in(*this, refs, function);
}

Tensor Session::value(const TensorRef& ref) const {
  const OpScope op("value", Place());
  const Held state(*this);
  validate(ref);
  return (*state)[ref].value;
}

std::vector<TensorRef> Session::gradient(const TensorRef& target,
                                         const std::vector<TensorRef>& sources,
                                         const SessionGradientOptions& options) {
  const OpScope op("gradient", Place());
  const Held held(*this);
  validate(target);
  validate(sources);
  SessionContents& state = *held;
  std::vector<tree::Leaf> leaves;
  for (const TensorRef& source : sources) leaves.push_back(state[source].source);
  const auto names = [&](TreeWriter& writer) {
    TreeNode<std::vector<tree::Leaf>>::write(writer, leaves);
  };
  const tree::Leaf value = state[target].value;
  Tape& tape = state.own_tape();
  const Tape::Attachment attachment(tape);
  std::vector<TensorRef> gradients;
  for (const tree::Leaf& gradient :
       tape.gradient({&value, 1}, leaves, names, {{}, options.create_graph, options.allow_unused}))
    gradients.push_back(state.add(gradient.value()));
  return gradients;
}

NatRef Session::input_nat(int64_t n) {
  const OpScope op("input_nat", Place());
  const Held held(*this);
  SessionContents& state = *held;
  state.nats.push_back(natural(n));
  return {std::ssize(state.nats) - 1, state.identity};
}

int64_t Session::get_nat(const NatRef& ref) const {
  const OpScope op("get_nat", Place());
  const Held state(*this);
  validate(ref);
  return (*state)[ref];
}

void Session::set_nat(const NatRef& ref, int64_t n) {
  const OpScope op("set_nat", Place());
  const Held state(*this);
  validate(ref);
  (*state)[ref] = natural(n);
}

RefIdentity Session::identity() const { return Held(*this)->identity; }

void Session::validate(const TensorRef& ref) const {
  const OpScope op("validate", Place());
  Held(*this)->check(ref);
}

void Session::validate(const NatRef& ref) const {
  const OpScope op("validate", Place());
  Held(*this)->check(ref);
}

void Session::validate(const std::vector<AnyRef>& refs) const {
  const OpScope op("validate", Place());
  for (size_t i = 0; i < refs.size(); ++i)
    std::visit([&](const auto& ref) { Held(*this)->check(ref, i); }, refs[i]);
}

void Session::reset() {
  const OpScope op("reset", Place());
  const Held held(*this);
  SessionContents& state = *held;
  if (state.tape->attached) fail("a session cannot be reset while it applies a function");
  state = {{state.identity.owner, state.identity.generation + 1}};
}

}  // namespace gradfuse
