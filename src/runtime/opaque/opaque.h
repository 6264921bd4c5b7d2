#pragma once

#include <gradfuse/phase.h>

#include <functional>
#include <set>

#include "ir/graph.h"
#include "runtime/opaque/use_scope.h"

namespace gradfuse::detail {

/// A user's function as one node, which runs on real tensors. Its last operand is the token, a
/// hidden value that orders effects. The token holds the `assignment_time` when the call began, or
/// when the last effect ended. A function with effects also outputs the next token, so that no pass
/// removes or reorders it.
class Opaque final : public HostFunction, public std::enable_shared_from_this<Opaque> {
 public:
  using Body = std::function<Tensors(std::span<const Tensor>)>;

  /// What one run gave and used.
  struct Outcome {
    Tensors results;
    std::set<std::pair<Use, uint64_t>> uses;
  };

  /// `body` is not given the token. Scripts take two opaque nodes of one name to be the same, so
  /// `body` must not hold the user's function itself. It gets a handle to it among its inputs.
  Opaque(std::string name, HostCalls host_calls, Body body, Phase phase)
      : name_(std::move(name)),
        form_(fmt::format("{} {} {} {}", name_, static_cast<int>(host_calls),
                          static_cast<int>(phase), get_default_dtype())),
        host_calls_(host_calls),
        body_(std::move(body)),
        phase_(phase),
        gives_token_(host_calls == HostCalls::WithEffects) {}

  const std::string& name() const override { return name_; }
  HostCalls host_calls() const override { return host_calls_; }
  Tensors run(std::span<const Tensor> inputs, std::span<const TensorType> results) const override;

  const std::string& form() const override { return form_; }
  const Body& body() const { return body_; }
  bool gives_token() const { return gives_token_; }
  /// Makes the pure opaque function that a derivative runs, with this one's name and phase. It
  /// raises if it reads a variable that has been assigned since its token was made, as it would
  /// then differ from the forward pass. `derivation` tells its body apart from other derived ones.
  std::shared_ptr<const Opaque> for_derivative(std::string_view derivation, Body body,
                                               bool gives_token = false) const;

  /// Runs the function during this thread's capture, to find the types of its results. The run goes
  /// into the `OpaqueCallLog`, so that the call does not repeat it.
  std::vector<TensorType> run_first(std::span<const Tensor> tracers) const;
  /// Adds its node to this thread's capture, with that capture's token unless one is given.
  Tensors call(std::span<const Tensor> inputs, std::vector<TensorType> results,
               Tensor token = {}) const;

 private:
  Outcome perform(std::span<const Tensor> inputs, int64_t time) const;

  std::string name_, form_;
  HostCalls host_calls_;
  Body body_;
  Phase phase_;
  DType default_dtype_ = get_default_dtype();
  bool gives_token_;
  bool repeats_ = false;
};

inline const Opaque& opaque_of(const Control& control) {
  return static_cast<const Opaque&>(*control.host);
}

/// The results of a user's function as a graph needs them: contiguous, under new ids, and in memory
/// that stays as it is. Raises unless they have `types`.
Tensors checked_results(std::string_view name, std::span<const Tensor> results,
                        std::span<const TensorType> types);

[[noreturn]] void raise_closed_over(std::string_view name);
[[noreturn]] void raise_opaque_in_vmap(std::string_view name);

}  // namespace gradfuse::detail
