#include <algorithm>
#include <chrono>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/product.hpp"
#include "backend/cpu/team.hpp"
#include "base/pages.hpp"

namespace windlass {

double measure_cpu_peak(int threads) {
  constexpr int kDepth = 64;
  constexpr int kRuns = 4096;
  const cpu::Team team(threads);
  const cpu::Multiplier multiply = cpu::multiplier(cpu::widest_lanes());
  const cpu::Panel panel = multiply.panels(std::int64_t{multiply.lanes} * multiply.panel_vectors)[0];
  const auto rows = cpu::even_rows(cpu::kRowMultiple, panel.width);
  const Pages zeros(sizeof(float) * kDepth * panel.width);
  const Pages results(zeros.size() * threads);
  const int last = multiply.packed_last(panel);

  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    team.split(threads, 1, [&](Range, int slot) {
      multiply(panel, {.rows = cpu::kRowMultiple,
                       .runs = kRuns,
                       .depth = kDepth,
                       .a = zeros.as<float>().data(),
                       .a_rows = rows.data(),
                       .b = zeros.as<float>().data(),
                       .b_step = panel.width,
                       .b_last = last,
                       .c = &results.as<float>()[slot * zeros.as<float>().size()],
                       .c_rows = rows.data(),
                       .c_last = last});
    });
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * threads * cpu::kRowMultiple * kRuns * kDepth * panel.width / seconds.count());
  }
  return best;
}

}  // namespace windlass
