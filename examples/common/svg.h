#pragma once

#include <gradfuse/gradfuse.h>

#include <filesystem>
#include <fstream>
#include <vector>

/// What the pictures share. Their texts must need no escaping in XML.
namespace svg {

inline std::vector<double> numbers(const gradfuse::Tensor& values) {
  return values.to(gradfuse::float64).to_vector<double>();
}

template <class Content>
void text(std::ostream& out, double x, double y, const char* anchor, const Content& words,
          const char* colour = "black") {
  out << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "' fill='" << colour
      << "'>" << words << "</text>\n";
}

/// Writes a white picture of this many pixels, on which `draw(out)` puts its elements.
void save(const std::filesystem::path& path, double width, double height, const auto& draw) {
  std::filesystem::path unfinished = path;
  std::ofstream out(unfinished += ".part");
  out.precision(4);
  out << "<svg xmlns='http://www.w3.org/2000/svg' width='" << width << "' height='" << height
      << "' font-size='14' font-family='sans-serif'>\n"
         "<rect width='100%' height='100%' fill='white'/>\n";
  draw(out);
  out << "</svg>\n";
  out.close();
  if (!out) throw gradfuse::Error(path.string() + " cannot be written");
  std::filesystem::rename(unfinished, path);
}

}  // namespace svg
