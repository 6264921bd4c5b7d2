#include "ops/binder.h"
#include "ops/results.h"

namespace gradfuse::python {

/// A result is always stable and sorted, which satisfies either value of those options.
void bind_sorting(const Binder& def) {
  const auto dim = "dim"_a = -1;
  const auto descending = "descending"_a = false;
  const auto stable = "stable"_a = true;
  def(
      "sort", [](In x, int64_t axis, bool down, bool) { return sort(x, axis, {down}); }, dim,
      descending, stable);
  def(
      "argsort", [](In x, int64_t axis, bool down, bool) { return argsort(x, axis, {down}); }, dim,
      descending, stable);
  def(
      "topk",
      [](In x, const Dim& k, int64_t axis, bool largest, bool) {
        return topk(x, k, axis, {largest});
      },
      "k"_a, dim, "largest"_a = true, "sorted"_a = true);
}

}  // namespace gradfuse::python
