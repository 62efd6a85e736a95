#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "report/curve.hpp"
#include "report/markup.hpp"

namespace windlass::report {

struct Series {
  enum class Style : std::uint8_t { line, marked_line, marks, dashed, guide };

  std::string label;
  Curve points;
  Style style = Style::line;
  std::size_t colour = 0;  // the same number gives the same colour in every chart
  Curve lows;              // with `highs`, a range for each point, or none
  Curve highs;
};

struct Axis {
  enum class Scale : std::uint8_t { fitted, from_zero, counts, doubling, decades };

  std::string label;
  Scale scale = Scale::fitted;
};

struct LineChart {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Series> series;
};

/// A row for each bar, cut into the same parts.
struct BarChart {
  struct Bar {
    std::string label;
    std::vector<double> parts;
  };

  std::string title;
  std::string axis;
  std::vector<std::string> parts;
  std::vector<Bar> bars;
};

/// Each appends an `svg` element, whose text takes the parent's colour. Values that an axis cannot show are left out.
void draw(const LineChart& chart, Element parent);
void draw(const BarChart& chart, Element parent);

/// A file of its own, dark on white.
std::string svg_file(const LineChart& chart);

}  // namespace windlass::report
