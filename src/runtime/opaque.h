#pragma once

#include <gradfuse/phase.h>

#include <functional>
#include <set>

#include "ir/graph.h"
#include "runtime/enclosure.h"

namespace gradfuse::detail {

/// A user's function as one node, which runs on real tensors. One with effects takes and gives a
/// last value, the token, which keeps it alive and in its place among the others.
class Opaque final : public HostFunction, public std::enable_shared_from_this<Opaque> {
 public:
  using Body = std::function<Tensors(std::span<const Tensor>)>;

  /// What one run gave and used.
  struct Outcome {
    Tensors results;
    std::set<std::pair<Use, uint64_t>> uses;
  };

  /// `body` never sees the token.
  Opaque(std::string name, Reach reach, Body body, Phase phase, bool takes_token)
      : name_(std::move(name)),
        reach_(reach),
        body_(std::move(body)),
        phase_(phase),
        takes_token_(takes_token) {}

  const std::string& name() const override { return name_; }
  Reach reach() const override { return reach_; }
  Tensors run(std::span<const Tensor> inputs, std::span<const TensorType> results) const override;

  const Body& body() const { return body_; }
  bool takes_token() const { return takes_token_; }
  /// A pure function under the same name, and in the same phase.
  std::shared_ptr<const Opaque> with_body(Body body, bool takes_token = false) const;

  /// Runs it ahead of this thread's capture, to find its results' types. That counts as the call's
  /// run.
  std::vector<TensorType> run_first(std::span<const Tensor> stand_ins) const;
  /// Adds its node to this thread's capture.
  Tensors call(std::span<const Tensor> inputs, std::vector<TensorType> results) const;

 private:
  Outcome perform(std::span<const Tensor> inputs) const;

  std::string name_;
  Reach reach_;
  Body body_;
  Phase phase_;
  bool takes_token_;
};

/// The results of a user's function as a graph needs them: contiguous, under new ids, and in memory
/// that stays as it is. Raises unless they have `types`.
Tensors checked_results(std::string_view name, std::span<const Tensor> results,
                        std::span<const TensorType> types);

[[noreturn]] void raise_closed_over(std::string_view name);
[[noreturn]] void raise_opaque_in_lanes(std::string_view name);

}  // namespace gradfuse::detail
