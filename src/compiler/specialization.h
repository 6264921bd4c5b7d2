#pragma once

#include <gradfuse/compile.h>

#include <optional>
#include <vector>

#include "compiler/signature.h"
#include "runtime/capture.h"

namespace gradfuse::detail {

/// A function as it was captured for one signature.
class Specialization {
 public:
  explicit Specialization(Signature signature) : signature_(std::move(signature)) {}

  /// Runs `body` on stand-ins. If it reads a value, it ends eagerly and its results are returned.
  std::optional<tree::Flat> capture(const Arguments& arguments, CompiledCore::Body body,
                                    const CaptureOptions& options);

  const Signature& signature() const { return signature_; }
  /// Null if calls with this signature run eagerly.
  const RegionPointer& region() const { return region_; }
  const Feeds& feeds() const { return feeds_; }
  /// As in `Captured`.
  uint64_t scope() const { return scope_; }

  /// `sizes` are those that the signature matched.
  tree::Flat run(const Arguments& arguments, Shape sizes) const;

  /// The first way in which a capture for the same signature differs at `sizes`, in words. Nothing
  /// if there is none.
  std::optional<std::string> difference_from(const Specialization& earlier,
                                             const Shape& sizes) const;

 private:
  /// Where a leaf of the result comes from. As in the plain program, what the function only passes
  /// on is the very tensor or variable that it got.
  struct ResultLeaf {
    enum class Kind : uint8_t { Output, Argument, Outside, Variable } kind;
    size_t position;

    bool operator==(const ResultLeaf&) const = default;
  };

  /// Returns the tensors that the graph has to compute.
  Tensors place_results(Leaves results, Leaves stand_ins, Capture& capture);

  Signature signature_;
  RegionPointer region_;
  Feeds feeds_;
  uint64_t scope_ = 0;
  tree::Structure structure_;
  std::vector<ResultLeaf> results_;
  Tensors outside_results_;
};

}  // namespace gradfuse::detail
