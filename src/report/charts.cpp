#include "report/charts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "base/range.hpp"

namespace windlass::report {
namespace {

using Scale = Axis::Scale;
using Style = Series::Style;

constexpr double kWidth = 540;
constexpr double kTop = 36;
constexpr double kRight = kWidth - 20;
constexpr double kLetterWidth = 6.8;
constexpr double kLineHeight = 18;
constexpr double kBelowAxis = 58;  // to the legend's first line
constexpr std::int64_t kMostPoints = 400;
constexpr double kLargestValue = 1e100;

// Okabe and Ito's, which stay apart for colour-blind readers, and two more.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
                              "#56b4e9", "#8a8f98", "#7b5bc4", "#b5a800"};

const char* colour_of(std::size_t number) { return kColours.at(number % kColours.size()); }

bool is_logarithmic(Scale scale) { return scale == Scale::doubling || scale == Scale::decades; }

bool can_show(Scale scale, double value) {
  return std::abs(value) < kLargestValue && (value > 0 || !is_logarithmic(scale));
}

std::vector<double> even_ticks(double least, double most, bool whole) {
  const double extent = std::max({most - least, 1e-2 * std::abs(most), whole ? 1 : 1e-12});
  const double decade = std::pow(10, std::floor(std::log10(extent / 6)));
  double step = decade;
  for (const double factor : {2, 5, 10}) step = extent / step > 6 ? factor * decade : step;
  if (whole) step = std::max(step, 1.0);
  std::vector<double> ticks;
  for (auto i = std::llround(std::floor(least / step)); ticks.size() < 2 || ticks.back() < most; ++i)
    ticks.push_back(static_cast<double>(i) * step);
  return ticks;
}

std::vector<double> growing_ticks(double least, double most, Scale scale) {
  constexpr std::size_t kMostTicks = 11;
  const double base = scale == Scale::doubling ? 2 : 10;
  const bool has_room = scale == Scale::decades && most / least < 300;
  std::vector<double> ticks;
  for (int power = static_cast<int>(std::floor(std::log2(least) / std::log2(base)));
       ticks.size() < 2 || ticks.back() < most; ++power) {
    for (const double factor : has_room ? std::vector{1.0, 2.0, 5.0} : std::vector{1.0}) {
      const double tick = factor * std::pow(base, power);
      if (tick <= least) ticks.clear();
      if (ticks.size() < 2 || ticks.back() < most) ticks.push_back(tick);
    }
  }
  return ticks.size() > kMostTicks ? std::vector{ticks.front(), ticks[ticks.size() / 2], ticks.back()} : ticks;
}

/// Maps values to pixels, from one round number to another.
class Ruler {
 public:
  Ruler(Scale scale, std::vector<double> values, double from, double to) : scale_(scale), from_(from), to_(to) {
    std::erase_if(values, [&](double value) { return !can_show(scale, value); });
    if (values.empty()) values.push_back(1);
    if (scale == Scale::from_zero || scale == Scale::counts) values.push_back(0);
    const auto [least, most] = std::ranges::minmax(values);
    ticks_ =
        is_logarithmic(scale) ? growing_ticks(least, most, scale) : even_ticks(least, most, scale == Scale::counts);
  }

  const std::vector<double>& ticks() const { return ticks_; }

  double operator()(double value) const {
    const double first = bent(ticks_.front());
    return from_ + (to_ - from_) * (bent(value) - first) / (bent(ticks_.back()) - first);
  }

 private:
  double bent(double value) const { return is_logarithmic(scale_) ? std::log(value) : value; }

  Scale scale_;
  double from_;
  double to_;
  std::vector<double> ticks_;
};

std::string tick_text(double value) {
  if (std::abs(value) >= 1e6 && std::abs(value) < 1e9) return fmt::format("{:.4g}M", value / 1e6);
  return std::abs(value) >= 1e3 ? figure(value) : fmt::format("{:.4g}", value);
}

/// Keeps the end, where the names of runs differ.
std::string shortened(const std::string& text, std::size_t letters) {
  if (text.size() <= letters) return text;
  auto start = text.size() - letters + 1;
  while (start < text.size() && (static_cast<unsigned char>(text[start]) & 0xc0U) == 0x80U) ++start;
  return "…" + text.substr(start);
}

struct Key {
  std::string label;
  const char* colour;
  const char* dashes = nullptr;  // for a line; else it is a block
  Point place;
};

/// Lays the keys out in lines from `top`, and returns the chart's height.
double place_keys(std::vector<Key>& keys, double top) {
  constexpr double kMargin = 12;
  Point place{kMargin, top};
  for (Key& key : keys) {
    key.label = shortened(key.label, 64);
    const double width = 40 + kLetterWidth * static_cast<double>(key.label.size());
    if (place.x + width > kWidth && place.x > kMargin) place = {kMargin, place.y + kLineHeight};
    key.place = place;
    place.x += width;
  }
  return place.y + (keys.empty() ? -8 : 12);
}

Element start_chart(Element parent, const std::string& title, std::vector<Key> keys, double bottom, bool alone) {
  const double height = place_keys(keys, bottom + kBelowAxis);
  const Element svg = parent.add("svg", {{"xmlns", "http://www.w3.org/2000/svg"},
                                         {"viewBox", fmt::format("0 0 {} {}", kWidth, height)},
                                         {"role", "img"},
                                         {"aria-label", title},
                                         {"font-family", "system-ui, Helvetica, Arial, sans-serif"},
                                         {"font-size", "12"},
                                         {"fill", "currentColor"}});
  if (alone) svg.add("rect", {{"width", kWidth}, {"height", height}, {"fill", "white"}});
  svg.add("text", {{"x", 12}, {"y", 20}, {"font-size", "14"}, {"font-weight", "600"}}, shortened(title, 64));
  for (const Key& key : keys) {
    svg.add("path", {{"d", fmt::format("M{:.1f} {:.1f}h20", key.place.x, key.place.y - 4)},
                     {"stroke", key.colour},
                     {"stroke-width", key.dashes != nullptr ? 2.0 : 10.0},
                     {"stroke-dasharray", key.dashes != nullptr ? key.dashes : "none"}});
    svg.add("text", {{"x", key.place.x + 25}, {"y", key.place.y}}, key.label);
  }
  return svg;
}

void add_rule(Element svg, Point from, Point to) {
  svg.add("path", {{"d", fmt::format("M{:.1f} {:.1f}L{:.1f} {:.1f}", from.x, from.y, to.x, to.y)},
                   {"stroke", "currentColor"},
                   {"stroke-opacity", "0.14"}});
}

void add_x_axis(Element svg, const Ruler& x, const std::string& label, double bottom) {
  for (const double tick : x.ticks()) {
    add_rule(svg, {x(tick), kTop}, {x(tick), bottom});
    svg.add("text", {{"x", x(tick)}, {"y", bottom + 16}, {"text-anchor", "middle"}}, tick_text(tick));
  }
  const double middle = (x(x.ticks().front()) + kRight) / 2;
  svg.add("text", {{"x", middle}, {"y", bottom + 35}, {"text-anchor", "middle"}, {"opacity", "0.75"}}, label);
}

void add_y_axis(Element svg, const Ruler& y, const std::string& label, double left) {
  for (const double tick : y.ticks()) {
    add_rule(svg, {left, y(tick)}, {kRight, y(tick)});
    svg.add("text", {{"x", left - 6}, {"y", y(tick) + 4}, {"text-anchor", "end"}}, tick_text(tick));
  }
  const auto turned = fmt::format("translate(18 {:.1f})rotate(-90)", (y(y.ticks().front()) + kTop) / 2);
  svg.add("text", {{"transform", turned}, {"text-anchor", "middle"}, {"opacity", "0.75"}}, shortened(label, 34));
}

/// A long line is drawn through the means of its stretches.
Curve visible_points(const Series& series, const LineChart& chart) {
  Curve points = series.points;
  std::erase_if(points, [&](Point at) { return !can_show(chart.x.scale, at.x) || !can_show(chart.y.scale, at.y); });
  if (series.style != Style::line || std::ssize(points) <= kMostPoints) return points;
  Curve means(kMostPoints);
  for (std::int64_t i = 0; i < kMostPoints; ++i) {
    const Range part = even_part(std::ssize(points), kMostPoints, i);
    for (const Point& point : std::span(points).subspan(part.begin, part.size())) {
      means[i].x += point.x / static_cast<double>(part.size());
      means[i].y += point.y / static_cast<double>(part.size());
    }
  }
  return means;
}

Key key_of(const Series& series) {
  const bool is_guide = series.style == Style::guide;
  return {series.label, is_guide ? "#8a8f98" : colour_of(series.colour),
          is_guide || series.style == Style::dashed ? "5 4"
          : series.colour < kColours.size()         ? "none"
                                                    : "1 3"};
}

void add_series(Element svg, const Series& series, const Ruler& x, const Ruler& y) {
  const Key key = key_of(series);
  const Element pen = svg.add("g", {{"class", "series"}, {"stroke", key.colour}, {"fill", key.colour}});
  pen.add("title", {}, series.label);
  std::string line;
  for (const Point& point : series.points) line += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
  if (series.style != Style::marks) {
    pen.add("polyline", {{"points", line},
                         {"fill", "none"},
                         {"stroke-width", 1.8},
                         {"stroke-linejoin", "round"},
                         {"stroke-dasharray", key.dashes}});
  }
  for (std::size_t i = 0; i < series.lows.size(); ++i) {
    pen.add("path", {{"d", fmt::format("M{0:.1f} {1:.1f}m-4 0h8m-4 0V{2:.1f}m-4 0h8", x(series.lows[i].x),
                                       y(series.lows[i].y), y(series.highs[i].y))}});
  }
  if (series.style != Style::marks && series.style != Style::marked_line && series.points.size() > 1) return;
  for (const Point& point : series.points) {
    pen.add("circle", {{"cx", x(point.x)}, {"cy", y(point.y)}, {"r", series.points.size() > 64 ? 1.2 : 3}})
        .add("title", {}, fmt::format("{}: {} at {}", series.label, figure(point.y), figure(point.x)));
  }
}

void draw_lines(LineChart chart, Element parent, bool alone) {
  constexpr double kLeft = 76;
  constexpr double kBottom = 262;
  std::vector<double> xs;
  std::vector<double> ys;
  std::vector<Key> keys;
  for (Series& series : chart.series) {
    series.points = visible_points(series, chart);
    for (const Curve* curve : {&series.points, &series.lows, &series.highs}) {
      for (const Point& point : *curve) {
        xs.push_back(point.x);
        ys.push_back(point.y);
      }
    }
    if (chart.series.size() > 1) keys.push_back(key_of(series));
  }
  const Ruler x(chart.x.scale, xs, kLeft, kRight);
  const Ruler y(chart.y.scale, ys, kBottom, kTop);
  const Element svg = start_chart(parent, chart.title, keys, kBottom, alone);
  add_x_axis(svg, x, chart.x.label, kBottom);
  add_y_axis(svg, y, chart.y.label, kLeft);
  for (const Series& series : chart.series) add_series(svg, series, x, y);
}

}  // namespace

void draw(const LineChart& chart, Element parent) { draw_lines(chart, parent, false); }

void draw(const BarChart& chart, Element parent) {
  constexpr std::size_t kMostLetters = 24;
  const double pitch = std::clamp(226 / static_cast<double>(chart.bars.size()), kLineHeight, 44.0);
  const double bottom = kTop + pitch * static_cast<double>(chart.bars.size());
  std::size_t letters = 0;
  std::vector<double> totals;
  for (const auto& bar : chart.bars) {
    letters = std::clamp(bar.label.size(), letters, kMostLetters);
    totals.push_back(std::reduce(bar.parts.begin(), bar.parts.end()));
  }
  std::vector<Key> keys;
  for (std::size_t part = 0; part < chart.parts.size() && chart.parts.size() > 1; ++part) {
    if (std::ranges::any_of(chart.bars, [&](const auto& bar) { return bar.parts[part] > 0; }))
      keys.push_back({chart.parts[part], colour_of(part)});
  }
  const double left = 20 + kLetterWidth * static_cast<double>(letters);
  const Ruler x(Scale::from_zero, totals, left, kRight);
  const Element svg = start_chart(parent, chart.title, keys, bottom, false);
  add_x_axis(svg, x, chart.axis, bottom);
  double top = kTop;
  for (const auto& bar : chart.bars) {
    svg.add("text", {{"x", left - 6}, {"y", top + pitch / 2 + 4}, {"text-anchor", "end"}},
            shortened(bar.label, kMostLetters));
    double before = 0;
    for (std::size_t part = 0; part < bar.parts.size(); before += bar.parts[part++]) {
      if (bar.parts[part] <= 0) continue;
      svg.add("rect", {{"x", x(before)},
                       {"y", top + 0.15 * pitch},
                       {"width", x(before + bar.parts[part]) - x(before)},
                       {"height", 0.7 * pitch},
                       {"fill", colour_of(part)}})
          .add("title", {}, fmt::format("{}, {}: {}", bar.label, chart.parts[part], figure(bar.parts[part])));
    }
    top += pitch;
  }
}

std::string svg_file(const LineChart& chart) {
  Document document;
  draw_lines(chart, document.root(), true);
  return document.text() + '\n';
}

}  // namespace windlass::report
