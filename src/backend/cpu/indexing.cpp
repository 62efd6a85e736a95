// The ops that take or give indices.

#include <algorithm>
#include <cmath>

#include "backend/cpu/kernel.hpp"
#include "backend/geometry.hpp"

namespace windlass::cpu {
namespace {

void gather(const Frame& frame, const Node& node, const GatherGeometry& g) {
  const float* table = frame.at(node.input(0));
  const float* indices = frame.at(node.input(1));
  frame.team.split(g.outer * g.picks, kElementsPerThread / g.inner, [&](Range own, int) {
    for (std::int64_t i = own.begin; i < own.end; ++i) {
      float* y = frame.at(node.output(0)) + i * g.inner;
      if (const std::int64_t row = g.row_of(indices[i % g.picks]); row >= 0) {
        std::copy_n(table + (i / g.picks * g.rows + row) * g.inner, g.inner, y);
      } else {
        std::fill_n(y, g.inner, NAN);
      }
    }
  });
}

/// Each thread owns some rows of the table, and adds to them in the order of the indices.
void scatter_add(const Frame& frame, const Node& node, const GatherGeometry& g) {
  const float* indices = frame.at(node.input(1));
  frame.team.split(g.rows, kElementsPerThread / (g.outer * g.inner), [&](Range own, int) {
    for (std::int64_t block = 0; block < g.outer; ++block) {
      float* table = frame.at(node.output(0)) + block * g.rows * g.inner;
      std::fill_n(table + own.begin * g.inner, own.size() * g.inner, 0.0F);
      for (std::int64_t pick = 0; pick < g.picks; ++pick) {
        const std::int64_t row = g.row_of(indices[pick]);
        if (row < own.begin || row >= own.end) continue;
        const float* dy = frame.at(node.input(0)) + (block * g.picks + pick) * g.inner;
        std::transform(dy, dy + g.inner, table + row * g.inner, table + row * g.inner, std::plus());
      }
    }
  });
}

void top_values(const Frame& frame, const Node& node, const maths::ClassScores& scores) {
  const float* x = frame.at(node.input(0));
  frame.team.split(scores.places, kElementsPerThread / scores.classes, [&](Range own, int) {
    for (std::int64_t place = own.begin; place < own.end; ++place) {
      scores.for_each_top(std::get<op::TopK>(node.op).k, x, place, [&](std::int64_t to, std::int64_t c) {
        frame.at(node.output(0))[to] = x[scores.first_score(place) + c * scores.inner];
        frame.at(node.output(1))[to] = static_cast<float>(c);
      });
    }
  });
}

}  // namespace

Kernel indexing_kernel(const Site& site) {
  const auto kernel = [&](auto pass, auto geometry) {
    return Kernel{"indexing", [=](const Frame& frame) { pass(frame, site.node, geometry); }};
  };
  if (site.node.is<op::TopK>())
    return kernel(top_values, class_scores(site.input(0).shape, {site.op<op::TopK>().axis}));
  if (site.node.is<op::Gather>()) {
    return kernel(gather, GatherGeometry(site.input(0).shape, site.op<op::Gather>().axis, site.input(1)));
  }
  return kernel(scatter_add, GatherGeometry(site.output().shape, site.op<op::ScatterAdd>().axis, site.input(1)));
}

}  // namespace windlass::cpu
