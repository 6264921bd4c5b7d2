#pragma once

#include <vector>

#include "codegen/fuse/fusion.h"
#include "ir/backend.h"

namespace gradfuse::detail::codegen {

/// Tells which outputs of a schedule could be written over which of its inputs.
class Overwriting {
 public:
  Overwriting(const Program& program, const Schedule& schedule, size_t inputs);

  /// Whether nothing can fail, and nothing reads an element of the input, once that element of the
  /// output has been written.
  bool allows(const Donation& donation) const {
    return last_read_[donation.input] <= first_write_[donation.output] &&
           last_failure_ < first_write_[donation.output];
  }

  /// The position of the kernel that starts to write the output.
  size_t first_writer(size_t output) const {
    return static_cast<size_t>(std::max<int64_t>(first_write_[output].first, 0));
  }

 private:
  /// A kernel's position, and an op's within it.
  using Moment = std::pair<int64_t, int64_t>;

  std::vector<Moment> last_read_, first_write_;
  Moment last_failure_ = {-1, 0};
};

}  // namespace gradfuse::detail::codegen
