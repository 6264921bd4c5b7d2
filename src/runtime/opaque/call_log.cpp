#include "runtime/opaque/call_log.h"

#include <algorithm>

#include "runtime/dispatch/apply.h"
#include "runtime/isolation.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): null without the
// sanitizer.
extern "C" [[gnu::weak, gnu::visibility("default")]] void* __asan_get_current_fake_stack();
extern "C" [[gnu::weak, gnu::visibility("default")]] void* __asan_addr_is_in_fake_stack(void*,
                                                                                        void*,
                                                                                        void**,
                                                                                        void**);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace gradfuse::detail {

OpaqueCallLog::OpaqueCallLog() : scope_(current_capture() ? thread_state.call_log : this) {}

void OpaqueCallLog::remember(const Opaque& function, std::span<const Tensor> inputs,
                             Opaque::Outcome outcome) {
  (function.host_calls() == HostCalls::WithEffects ? thread_state.call_log->effects_
                                                   : thread_state.call_log->pure_)
      .push_back({function.form(),
                  {inputs.begin(), inputs.end()},
                  std::move(outcome),
                  thread_state.call_log->effects_.size()});
}

Opaque::Outcome OpaqueCallLog::recall_or(const Opaque& function, std::span<const Tensor> inputs,
                                         FunctionRef<Opaque::Outcome()> perform) {
  if (!thread_state.call_log) return perform();
  // The next logged effect normally matches. One is skipped only if the capture that logged it
  // threw, so that its call never ran.
  while (function.host_calls() == HostCalls::WithEffects &&
         thread_state.call_log->next_effect_ < thread_state.call_log->effects_.size()) {
    const Run& run = thread_state.call_log->effects_[thread_state.call_log->next_effect_++];
    // The last input says which function of the user's it is.
    if (run.form == function.form() && have_same_bits(run.inputs.back(), inputs.back()))
      return run.outcome;
  }
  for (const Run& run : thread_state.call_log->pure_) {
    if (run.form == function.form() && run.effects_before == thread_state.call_log->next_effect_ &&
        std::ranges::equal(run.inputs, inputs, have_same_bits))
      return run.outcome;
  }
  Opaque::Outcome outcome = perform();
  if (thread_state.call_log->remembers_) {
    remember(function, inputs, outcome);
    thread_state.call_log->next_effect_ = thread_state.call_log->effects_.size();
  }
  return outcome;
}

void OpaqueCallLog::go_on(size_t& effects_seen, FunctionRef<void()> part) {
  struct Restore {
    ~Restore() {
      effects_seen = std::exchange(thread_state.call_log->next_effect_, 0);
      thread_state.call_log->remembers_ = false;
    }
    size_t& effects_seen;
  } const restore{effects_seen};
  thread_state.call_log->next_effect_ = effects_seen;
  thread_state.call_log->remembers_ = true;
  part();
}

void Capture::admit_opaque(std::string_view function) const {
  if (purpose() != Purpose::Call) {
    fail<compiler::GraphCaptureError>(
        "{} is opaque, so it cannot be {}. Call it outside, or give it a substitute_in_graph",
        function, purpose() == Purpose::Export ? "exported" : "prepared");
  }
  for (const Capture* capture = this; capture; capture = capture->outer_capture()) {
    if (capture->options_.runs == Runs::Mapped) raise_opaque_in_vmap(function);
  }
}

bool Capture::is_local(uintptr_t address) const {
  if (const Capture* outer = outer_capture()) return outer->is_local(address);
  // AddressSanitizer moves local variables off the stack, and can tell where they would have been.
  if (__asan_get_current_fake_stack) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* pointer = reinterpret_cast<void*>(address);
    if (void* real = __asan_addr_is_in_fake_stack(__asan_get_current_fake_stack(), pointer, nullptr,
                                                  nullptr))
      address = reinterpret_cast<uintptr_t>(real);
  }
  return address < stack_top_ && address > reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
}

Tensors Capture::real_values(std::span<const Tensor> tensors, std::string_view function) {
  if (options_.runs != Runs::Once) {
    fail<compiler::GraphCaptureError>(
        "{} needs out_shapes inside {}, where it has no first run, but got none", function,
        options_.name);
  }
  const NodeIds nodes = nodes_of(tensors);
  Tensors inputs;
  {
    const AtLevel outside(*level_.outer);
    inputs = captured_.feeds.peek(options_.arguments);
    if (Capture* outer = outer_capture()) {
      inputs = outer->real_values(inputs, function);
      effects_seen_ = std::max(effects_seen_, outer->effects_seen_);
    }
  }
  // A script's nodes have the constants and hints of an earlier call, so they are copied with this
  // call's values.
  const bool copies = builder_.is_following() || !current_sizes_.empty();
  const Graph copy = copies ? builder_.copy_graph(current_sizes_) : Graph();
  const Graph& graph = copies ? copy : builder_.nodes();
  std::vector<Tensor> known = real_values_;
  known.resize(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs()[i]] = inputs[i];
  const Isolation isolation;
  OpaqueCallLog::go_on(effects_seen_, [&] {
    real_values_ = replay(graph, std::move(known), static_cast<NodeId>(real_values_.size()));
  });
  Tensors values;
  for (const NodeId node : nodes) values.push_back(real_values_[node]);
  return values;
}

}  // namespace gradfuse::detail
