// Columns that share no row can share a sweep of forward mode, so that needs at least as many
// sweeps as the longest row has entries. A few long rows are therefore left to reverse mode. The
// same holds with rows and columns swapped, and the cheaper of the two splits is taken.

#include "sparse/coloring.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>

#include "core/stop.h"

namespace gradfuse::detail {
namespace {

/// A sweep of reverse mode over one of forward mode. It has to keep values, and to add up fan-outs.
constexpr double cost_of_reverse = 1.5;

constexpr auto always = [](auto) { return true; };

/// The rows that are left to the other mode are those with more entries than `longest`.
struct RowSplit {
  size_t longest;
  double cost;
};

/// The split with the lowest bound on its cost. A sweep that takes columns together costs `own`,
/// and one that takes rows together `other`.
RowSplit best_split(const Rows& rows, double own, double other) {
  Rows lengths{rows.width + 1};
  for (size_t row = 0; row < rows.size(); ++row) {
    lengths.columns.push_back(std::ssize(rows[row]));
    lengths.starts.push_back(std::ssize(lengths.columns));
  }
  const Rows by_length = lengths.transposed();
  RowSplit best{0, HUGE_VAL};
  std::vector<int32_t> meetings(static_cast<size_t>(rows.width));
  int32_t most_meetings = 0;
  for (size_t length = by_length.size(); length-- > 0 && other * most_meetings < best.cost;) {
    if (by_length[length].empty() && length > 0) continue;
    const double cost = own * static_cast<double>(length) + other * most_meetings;
    if (cost < best.cost) best = {length, cost};
    for (const int64_t row : by_length[length]) {
      for (const int64_t column : rows[static_cast<size_t>(row)])
        most_meetings = std::max(most_meetings, ++meetings[static_cast<size_t>(column)]);
    }
  }
  return best;
}

/// Gives each line the first colour that no line with a common place has. Only the places for which
/// `counts` holds matter, and a line with none of those gets no colour.
Colors color_lines(const Rows& lines, const auto& is_wanted, const auto& counts) {
  Colors colors{std::vector<int32_t>(lines.size(), -1)};
  std::vector<size_t> open;
  for (size_t line = 0; line < lines.size(); ++line) {
    if (is_wanted(line) && std::ranges::any_of(lines[line], counts)) open.push_back(line);
  }
  // A round hands out 64 colours, so that those at a place are the bits of one word.
  for (int32_t first = 0; !open.empty(); first += 64) {
    poll_stop();
    std::vector<uint64_t> used(static_cast<size_t>(lines.width));
    size_t left = 0;
    for (const size_t line : open) {
      uint64_t taken = 0;
      for (const int64_t place : lines[line]) taken |= used[static_cast<size_t>(place)];
      const int color = std::countr_one(taken);
      if (color == 64) {
        open[left++] = line;
        continue;
      }
      for (const int64_t place : lines[line]) {
        if (counts(place)) used[static_cast<size_t>(place)] |= uint64_t{1} << color;
      }
      colors.of[line] = first + color;
      colors.count = std::max(colors.count, first + color + 1);
    }
    open.resize(left);
  }
  return colors;
}

/// The colours of the columns, and those of the long rows.
std::pair<Colors, Colors> color_split(const Rows& rows, const Rows& columns, size_t longest) {
  const auto is_short = [&](auto row) { return rows[static_cast<size_t>(row)].size() <= longest; };
  return {color_lines(columns, always, is_short), color_lines(rows, std::not_fn(is_short), always)};
}

}  // namespace

Colors color_columns(const Rows& pattern) {
  return color_lines(pattern.transposed(), always, always);
}

Coloring color(const Rows& pattern) {
  const Rows transposed = pattern.transposed();
  const RowSplit of_rows = best_split(pattern, 1, cost_of_reverse);
  const RowSplit of_columns = best_split(transposed, cost_of_reverse, 1);
  Coloring found{.columns = {}, .rows = {}, .splits_rows = of_rows.cost <= of_columns.cost};
  if (found.splits_rows)
    std::tie(found.columns, found.rows) = color_split(pattern, transposed, of_rows.longest);
  else
    std::tie(found.rows, found.columns) = color_split(transposed, pattern, of_columns.longest);
  return found;
}

}  // namespace gradfuse::detail
