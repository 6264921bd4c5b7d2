#pragma once

#include <string>
#include <utility>
#include <vector>

#include "common/svg.h"

/// Draws square fields side by side under their titles: red where positive, blue where negative.
inline void save_heat_maps(const std::filesystem::path& path,
                           const std::vector<std::pair<std::string, gradfuse::Tensor>>& fields) {
  constexpr double side = 192, gap = 30;
  const double width = gap + static_cast<double>(fields.size()) * (side + gap);
  svg::save(path, width, side + 2 * gap, [&](std::ostream& out) {
    for (double left = gap; const auto& [title, field] : fields) {
      svg::text(out, left + side / 2, gap - 10, "middle", title);
      const int64_t n = field.size(0).specialize();
      out << "<g shape-rendering='crispEdges' transform='translate(" << left << " " << gap
          << ") scale(" << side / static_cast<double>(n) << ")'>\n";
      for (int64_t i = 0; const double value : svg::numbers(field / max(abs(field)))) {
        out << "<path d='M" << i % n << " " << i / n << "h1v1h-1' fill='"
            << (value > 0 ? "#c22" : "#15b") << "' opacity='" << std::abs(value) << "'/>\n";
        ++i;
      }
      out << "</g>\n";
      left += side + gap;
    }
  });
}
