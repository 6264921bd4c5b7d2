#pragma once

#include <map>
#include <variant>

#include "backends/native/plan.h"

namespace gradfuse::detail::native {

/// The functions and the constants that generated calls refer to by number, each once.
class Parts {
 public:
  using Part = std::variant<loop::Function, Tensor>;

  size_t add(loop::Function function);
  /// The part is contiguous.
  size_t add(const Tensor& constant);
  const std::vector<Part>& all() const { return parts_; }

 private:
  std::vector<Part> parts_;
  std::map<std::string, size_t> functions_;
  std::map<uint64_t, size_t> constants_;
};

/// As a `Plan`, but for any target, and with no machine code yet.
struct Listing {
  Listing(const Graph& graph, const Inputs& inputs, Shape symbols, const Target& target,
          Parts& parts);

  struct Step {
    /// The ids of its pointers are places, roles of checks, and parts.
    KernelCode code;
    bool is_invariant;
    /// A kernel has a part, and a flow one of the others, and bodies.
    size_t part = 0;
    std::shared_ptr<const Subgraph> callee = {};
    std::shared_ptr<const StripLoop> strips = {};
    std::vector<Listing> bodies = {};
  };

  Shape symbols;
  /// The bytes of each.
  Shape blocks;
  /// Of the graph's values, which must not overflow even if no block holds them.
  Shape element_counts;
  std::vector<Step> steps;
  /// The most words that the arguments of one kernel take, with its reports, at any depth.
  int64_t argument_words = 0;
};

}  // namespace gradfuse::detail::native
