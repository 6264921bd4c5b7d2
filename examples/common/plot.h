#pragma once

#include <gradfuse/gradfuse.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

/// Curves over one horizontal axis, as an SVG picture. Its texts must need no escaping in XML.
class Plot {
 public:
  Plot(std::string title, std::string x_label, const gradfuse::Tensor& x)
      : title_(std::move(title)), x_label_(std::move(x_label)), x_(numbers(x)) {}

  /// Adds a curve in a new colour.
  void add(std::string label, const gradfuse::Tensor& y) {
    curves_.push_back({std::move(label), numbers(y), colours[colours_used_++ % colours.size()]});
  }

  /// Adds a dashed curve, with which others are to be compared.
  void add_reference(const gradfuse::Tensor& y) { curves_.push_back({"", numbers(y), "black"}); }

  void save(const std::filesystem::path& path) const {
    std::filesystem::path unfinished = path;
    std::ofstream out(unfinished += ".part");
    out.precision(4);
    draw(out);
    out.close();
    if (!out) throw gradfuse::Error(path.string() + " cannot be written");
    std::filesystem::rename(unfinished, path);
  }

 private:
  struct Curve {
    std::string label;
    std::vector<double> y;
    const char* colour;
  };

  /// Maps values to pixels.
  struct Scale {
    double low, high, first, last;
    double operator()(double v) const { return first + (v - low) / (high - low) * (last - first); }
  };

  static constexpr std::array colours = {"#4c9be8", "#f0883e", "#57ab5a", "#d264b6"};
  static constexpr double left = 70, right = 610, top = 50, bottom = 370;

  static std::vector<double> numbers(const gradfuse::Tensor& values) {
    return values.to(gradfuse::float64).to_vector<double>();
  }

  template <class Content>
  static void text(std::ostream& out, double x, double y, const char* anchor, const Content& words,
                   const char* colour = "black") {
    out << "<text x='" << x << "' y='" << y << "' text-anchor='" << anchor << "' fill='" << colour
        << "'>" << words << "</text>\n";
  }

  void draw_axes(std::ostream& out, const Scale& across, const Scale& up) const {
    text(out, (left + right) / 2, top - 22, "middle", title_);
    text(out, (left + right) / 2, bottom + 42, "middle", x_label_);
    for (const double part : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      const double x = across.low + part * (across.high - across.low);
      const double y = up.low + part * (up.high - up.low);
      out << "<path stroke='#ddd' d='M" << across(x) << " " << top << "V" << bottom << "M" << left
          << " " << up(y) << "H" << right << "'/>\n";
      text(out, across(x), bottom + 20, "middle", x);
      text(out, left - 8, up(y) + 5, "end", y);
    }
  }

  void draw(std::ostream& out) const {
    double reach = 1;
    for (const Curve& curve : curves_) {
      for (const double y : curve.y) reach = std::max(reach, std::ceil(std::abs(y)));
    }
    const Scale across{x_.front(), x_.back(), left, right};
    const Scale up{-reach, reach, bottom, top};
    out << "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='430' font-size='14' "
           "font-family='sans-serif'>\n<rect width='100%' height='100%' fill='white'/>\n";
    draw_axes(out, across, up);
    double legend = top;
    for (const Curve& curve : curves_) {
      out << "<polyline fill='none' stroke='" << curve.colour << "' "
          << (curve.label.empty() ? "stroke-dasharray='4'" : "stroke-width='3'") << " points='";
      for (size_t i = 0; i < x_.size(); ++i) out << across(x_[i]) << "," << up(curve.y[i]) << " ";
      out << "'/>\n";
      if (!curve.label.empty())
        text(out, right + 14, legend += 22, "start", curve.label, curve.colour);
    }
    out << "</svg>\n";
  }

  std::string title_, x_label_;
  std::vector<double> x_;
  std::vector<Curve> curves_;
  size_t colours_used_ = 0;
};
