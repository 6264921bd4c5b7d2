#pragma once

#include <gradfuse/detail/function_ref.h>

#include <span>

#include "core/context.h"
#include "runtime/dispatch/region.h"

namespace gradfuse::detail {

/// Finds the region for an eager operation. One region serves all calls whose sizes are of the
/// same classes: 0, 1, equal to an earlier size, or within the same power of two. The last is only
/// a hint, which lets the backend choose its strategy.
class SizeClasses {
 public:
  /// The symbols of a new region.
  struct Symbols {
    std::span<const int64_t> values;
    Shape all = {};

    Shape operator()(const Shape& sizes) const;
    TensorType operator()(const TensorType& type) const {
      return {type.dtype, (*this)(type.shape)};
    }
  };

  explicit SizeClasses(int64_t operation) {
    key_.push_back(runs_on_reference() ? ~operation : operation);
  }

  /// Keeps the sizes that equal one in `window` as plain numbers, so that the code is made for
  /// them. Each other size then gets the largest value of its class as its hint, so that the number
  /// of windows is positive for the hints too. Call this before adding sizes.
  void fix(const Shape& window);

  void add_setting(int64_t setting) { key_.push_back(setting); }
  void add_sizes(const Shape& sizes) {
    key_.push_back(std::ssize(sizes));
    for (const Dim& size : sizes) add_size(hint(size));
  }
  void add_type(const TensorType& type) {
    add_setting(static_cast<int64_t>(type.dtype));
    add_sizes(type.shape);
  }

  /// The cached region for the key, which `make` builds if there is none. The reference is valid
  /// only until this thread's next lookup.
  const RegionPointer& find_or_make(FunctionRef<RegionPointer(const Symbols&)> make) const;

  /// The value of each symbol in this call.
  std::span<const int64_t> values() const { return values_; }

 private:
  void add_size(int64_t size);

  Key key_;
  SmallVector<int64_t, 8> values_;
  SmallVector<int64_t, 4> fixed_;
};

}  // namespace gradfuse::detail
