#pragma once

#include <gradfuse/detail/function_ref.h>
#include <gradfuse/tensor.h>

namespace gradfuse::optim::common {

/// The loss at some distance along a direction.
struct Probe {
  double distance;
  double loss;
  double slope;
  Tensor gradient;
};

/// A point that meets the strong Wolfe conditions, or the best that `most_probes` further ones
/// find. It gives up on intervals shorter than `resolution`. (Nocedal and Wright, algorithms 3.5
/// and 3.6.)
Probe search_line(detail::FunctionRef<Probe(double)> probe, const Probe& start, double distance,
                  double resolution, int64_t most_probes);

}  // namespace gradfuse::optim::common
