#include "backend/cpu/pool_taps.hpp"

namespace windlass::cpu {
namespace {

/// An input and an output index along one axis such that the window of the one holds the other.
struct Link {
  int read;
  int place;
  int averaged;
};

/// By the index written.
std::vector<std::vector<Link>> links_along(const PoolAxis& axis, op::PoolKind kind, bool forward) {
  std::vector<std::vector<Link>> links(forward ? axis.output : axis.input);
  for (int o = 0; o < axis.output; ++o) {
    for (int i = axis.first_inside(o); i < axis.end_inside(o); ++i) {
      links[forward ? o : i].push_back({forward ? i : o, i - axis.origin(o), axis.averaged(o, kind)});
    }
  }
  return links;
}

}  // namespace

PoolTaps::PoolTaps(const PoolGeometry& geometry, bool forward) : starts_{0} {
  const auto& [kind, batch, channels, depth, height, width] = geometry;
  const int rows = forward ? height.input : height.output;
  const int columns = forward ? width.input : width.output;
  const auto add_pixel = [&](const auto& zs, const auto& ys, const auto& xs) {
    for (const Link& z : zs) {
      for (const Link& y : ys) {
        for (const Link& x : xs) {
          taps_.push_back({((z.read * rows + y.read) * columns + x.read) * static_cast<int>(channels),
                           (z.place * height.kernel + y.place) * width.kernel + x.place,
                           1 / static_cast<float>(z.averaged * y.averaged * x.averaged)});
        }
      }
    }
    starts_.push_back(std::ssize(taps_));
  };
  const auto y_links = links_along(height, kind, forward);
  const auto x_links = links_along(width, kind, forward);
  for (const auto& zs : links_along(depth, kind, forward)) {
    for (const auto& ys : y_links) {
      for (const auto& xs : x_links) add_pixel(zs, ys, xs);
    }
  }
}

}  // namespace windlass::cpu
