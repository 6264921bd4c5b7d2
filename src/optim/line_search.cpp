#include "optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gradfuse::optim::common {
namespace {

constexpr double sufficient_decrease = 1e-4;
constexpr double curvature = 0.9;

/// Where the cubic through two probes is lowest, within bounds.
double lowest_between(const Probe& a, const Probe& b, double low, double high) {
  const double bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.distance - b.distance);
  const double root = std::sqrt(bend * bend - a.slope * b.slope);
  const auto& [near, far] = a.distance <= b.distance ? std::tie(a, b) : std::tie(b, a);
  const double place = far.distance - (far.distance - near.distance) * (far.slope + root - bend) /
                                          (far.slope - near.slope + 2 * root);
  return std::isnan(place) ? (low + high) / 2 : std::min(std::max(place, low), high);
}

class Search {
 public:
  Search(detail::FunctionRef<Probe(double)> probe, const Probe& start, int64_t most_probes)
      : probe_(probe), start_(start), left_(most_probes) {}

  /// Goes ever further, until it has passed a minimum.
  Probe run(double distance, double resolution) {
    Probe before = start_;
    Probe here = probe_(distance);
    for (int turn = 0; left_ > 0; ++turn, --left_) {
      if (falls_short(here) || (turn > 1 && here.loss >= before.loss))
        return zoom(before, here, resolution);
      if (is_flat(here)) return here;
      if (here.slope >= 0) return zoom(before, here, resolution);
      const double next =
          lowest_between(before, here, here.distance + 0.01 * (here.distance - before.distance),
                         10 * here.distance);
      before = std::exchange(here, probe_(next));
    }
    return zoom(start_, here, resolution);
  }

 private:
  bool falls_short(const Probe& at) const {
    return std::isnan(at.loss) ||
           at.loss > start_.loss + sufficient_decrease * at.distance * start_.slope;
  }
  bool is_flat(const Probe& at) const { return std::abs(at.slope) <= -curvature * start_.slope; }

  Probe zoom(Probe best, Probe other, double resolution) {
    if (other.loss < best.loss) std::swap(best, other);
    for (bool hugged = false; left_ > 0 && std::abs(other.distance - best.distance) >= resolution;
         --left_) {
      const double low = std::min(best.distance, other.distance),
                   high = std::max(best.distance, other.distance);
      double distance = lowest_between(best, other, low, high);
      // It may come close to an end of the interval once, but not twice in a row.
      const double margin = 0.1 * (high - low);
      const bool hugs = std::min(high - distance, distance - low) < margin;
      const bool moves = hugs && (hugged || distance >= high || distance <= low);
      if (moves) distance = high - distance < distance - low ? high - margin : low + margin;
      hugged = hugs && !moves;

      Probe here = probe_(distance);
      if (falls_short(here) || here.loss >= best.loss) {
        other = std::move(here);
        if (other.loss < best.loss) std::swap(best, other);
        continue;
      }
      if (is_flat(here)) return here;
      if (here.slope * (other.distance - best.distance) >= 0) other = best;
      best = std::move(here);
    }
    return best;
  }

  detail::FunctionRef<Probe(double)> probe_;
  const Probe& start_;
  int64_t left_;
};

}  // namespace

Probe search_line(detail::FunctionRef<Probe(double)> probe, const Probe& start, double distance,
                  double resolution, int64_t most_probes) {
  return Search(probe, start, most_probes).run(distance, resolution);
}

}  // namespace gradfuse::optim::common
