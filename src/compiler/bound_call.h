#pragma once

#include <gradfuse/compile.h>

#include <vector>

#include "compiler/closure.h"
#include "compiler/signature.h"
#include "runtime/capture/capture.h"

namespace gradfuse::detail {

/// The outcome of capturing one call of a compiled function: a region to run, where its inputs come
/// from, and how its outputs make up the function's result.
class BoundCall {
 public:
  /// Runs `body` on tracers with the sizes of `signature`. `closure` may be null.
  BoundCall(const Arguments& arguments, const Signature& signature, CompiledCore::Body body,
            const CaptureOptions& options, Closure* closure);

  /// Set if the body read a value, and so ended eagerly. There is then nothing to run.
  std::optional<tree::Flat>& eager_result() { return eager_result_; }

  const Captured& captured() const { return captured_; }
  const RegionPointer& region() const { return captured_.script->region; }
  /// How the run differed from the scripts that it was given, if it made a new one.
  const std::string& difference() const { return difference_; }

  enum class Way : uint8_t { AsRegion, NodeByNode };
  /// `sizes` has a value for each of the signature's symbols.
  tree::Flat run(const Arguments& arguments, Shape sizes, Way way = Way::AsRegion) const;
  /// Gives values to the tracers that the body has stored, when the call fails or will not be run.
  void rescue(const Arguments& arguments, Shape sizes) const;

  /// A copy for a shortcut to keep. It owns the memory of the tensors that the body closed over,
  /// since borrowed memory may be gone by a later call.
  BoundCall lasting() const;

 private:
  /// Where a leaf of the result comes from. As in the plain program, what the function only passes
  /// on is the very tensor or variable that it got.
  struct ResultLeaf {
    enum class Kind : uint8_t { Output, Argument, Outside, Variable } kind;
    size_t position;
  };

  /// Returns the nodes that the graph has to compute.
  std::vector<NodeId> enter(const Arguments& arguments, const Signature& signature,
                            CompiledCore::Body body, Capture& capture);
  std::vector<NodeId> place_results(Leaves results, Leaves arguments, Capture& capture);
  Shape with_outer_symbols(Shape sizes) const;
  Tensors run_nodes(Leaves arguments, const Shape& sizes) const;

  Captured captured_;
  std::optional<tree::Flat> eager_result_;
  std::string difference_;
  tree::Structure structure_;
  std::vector<ResultLeaf> results_;
  std::vector<Tensor> outside_results_;
};

}  // namespace gradfuse::detail
