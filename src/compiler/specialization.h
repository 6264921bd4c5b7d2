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
                                    const CaptureOptions& options, const Backend& backend);

  const Signature& signature() const { return signature_; }
  /// Null if calls with this signature run eagerly.
  const RegionPointer& region() const { return region_; }
  /// As in `Captured`.
  uint64_t scope() const { return scope_; }

  /// `sizes` are those that the signature matched.
  tree::Flat run(const Arguments& arguments, Shape sizes) const;

 private:
  /// A leaf of the result: the next output of the graph, or a variable, as its position in the
  /// feeds.
  using ResultLeaf = std::optional<size_t>;

  Signature signature_;
  RegionPointer region_;
  Feeds feeds_;
  uint64_t scope_ = 0;
  tree::Structure structure_;
  std::vector<ResultLeaf> results_;
};

}  // namespace gradfuse::detail
