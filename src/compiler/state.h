#pragma once

#include <memory>

namespace gradfuse::detail {

/// Something that `compiler::reset` empties.
class Forgetful {
 public:
  virtual ~Forgetful() = default;
  virtual void forget() = 0;
};

/// It does not keep `cache` alive.
void forget_on_reset(const std::shared_ptr<Forgetful>& cache);

}  // namespace gradfuse::detail
