#pragma once

#include <vector>

#include "codegen/fuse/fusion.h"
#include "ir/backend.h"

namespace gradfuse::detail::codegen {

/// Tells which donations are safe: which outputs of a schedule can be written over which inputs.
class Overwriting {
 public:
  Overwriting(const Program& program, const Schedule& schedule, size_t inputs);

  /// Whether each element of the input is read for the last time before it is overwritten, and
  /// nothing can fail once the writing has begun. So a call that raises leaves the input unchanged.
  bool allows(const Donation& donation) const {
    return last_read_[donation.input] <= first_write_[donation.output] &&
           last_failure_ < first_write_[donation.output];
  }

  /// The position of the kernel that starts to write the output.
  size_t first_writer(size_t output) const {
    return static_cast<size_t>(std::max<int64_t>(first_write_[output].first, 0));
  }

 private:
  /// A point in a run: a kernel's position, and then an op's id. The ops of a kernel have an order
  /// only if it goes element by element. Otherwise writes count as at its start, and reads at its
  /// end.
  using Moment = std::pair<int64_t, int64_t>;

  std::vector<Moment> last_read_, first_write_;
  Moment last_failure_ = {-1, 0};
};

}  // namespace gradfuse::detail::codegen
