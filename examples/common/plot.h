#pragma once

#include <gradfuse/gradfuse.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "common/svg.h"

/// Curves over one horizontal axis, as an SVG picture.
class Plot {
 public:
  Plot(std::string title, std::string x_label, const gradfuse::Tensor& x)
      : title_(std::move(title)), x_label_(std::move(x_label)), x_(svg::numbers(x)) {}

  /// Adds a curve in a new colour.
  void add(std::string label, const gradfuse::Tensor& y) {
    curves_.push_back(
        {std::move(label), svg::numbers(y), colours[colours_used_++ % colours.size()]});
  }

  /// Adds a dashed curve, with which others are to be compared.
  void add_reference(const gradfuse::Tensor& y) {
    curves_.push_back({"", svg::numbers(y), "black"});
  }

  void save(const std::filesystem::path& path) const {
    svg::save(path, 780, 430, [this](std::ostream& out) { draw(out); });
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

  void draw_axes(std::ostream& out, const Scale& across, const Scale& up) const {
    svg::text(out, (left + right) / 2, top - 22, "middle", title_);
    svg::text(out, (left + right) / 2, bottom + 42, "middle", x_label_);
    for (const double part : {0.0, 0.25, 0.5, 0.75, 1.0}) {
      const double x = across.low + part * (across.high - across.low);
      const double y = up.low + part * (up.high - up.low);
      out << "<path stroke='#ddd' d='M" << across(x) << " " << top << "V" << bottom << "M" << left
          << " " << up(y) << "H" << right << "'/>\n";
      svg::text(out, across(x), bottom + 20, "middle", x);
      svg::text(out, left - 8, up(y) + 5, "end", y);
    }
  }

  void draw(std::ostream& out) const {
    const Scale across{x_.front(), x_.back(), left, right};
    Scale up{0, 1, bottom, top};
    for (const Curve& curve : curves_) {
      up.low = std::min(up.low, std::floor(std::ranges::min(curve.y)));
      up.high = std::max(up.high, std::ceil(std::ranges::max(curve.y)));
    }
    draw_axes(out, across, up);
    double legend = top;
    for (const Curve& curve : curves_) {
      out << "<polyline fill='none' stroke='" << curve.colour << "' "
          << (curve.label.empty() ? "stroke-dasharray='4'" : "stroke-width='3'") << " points='";
      for (size_t i = 0; i < x_.size(); ++i) out << across(x_[i]) << "," << up(curve.y[i]) << " ";
      out << "'/>\n";
      if (!curve.label.empty())
        svg::text(out, right + 14, legend += 22, "start", curve.label, curve.colour);
    }
  }

  std::string title_, x_label_;
  std::vector<double> x_;
  std::vector<Curve> curves_;
  size_t colours_used_ = 0;
};
