// Angel's quick start: logistic regression on two vectors that live on the servers.
// mpirun -n 3 logistic_regression DATA FEATURES SERVERS

#include <array>
#include <cmath>
#include <iostream>
#include <string>

#include "windlass/table.hpp"
#include "windlass/text.hpp"

int main(int argc, char** argv) {
  if (argc != 4) return std::cerr << "usage: logistic_regression DATA FEATURES SERVERS\n", 2;
  return windlass::run({.servers = std::stoi(argv[3])}, [&](windlass::Job& job) {
    if (!job.is_worker()) return;
    const windlass::SparseRows rows = windlass::read_own_rows(job, {argv[1]});
    auto weights = windlass::Table<double>::dense(job, std::stoll(argv[2]) + 1);  // keys count from 1
    auto gradient = weights.duplicate();
    for (int step = 1; step <= 100; ++step) {
      const std::vector<double> w = weights.pull();
      std::vector<double> g(w.size());
      std::array<double, 2> loss_and_rows{0, static_cast<double>(rows.size())};
      for (std::size_t r = 0; r < rows.size(); ++r) {
        const double y = rows.labels[r] > 0 ? 1 : -1;
        double margin = 0;
        for (auto i = rows.starts[r]; i < rows.starts[r + 1]; ++i) margin += y * w.at(rows.keys[i]) * rows.values[i];
        for (auto i = rows.starts[r]; i < rows.starts[r + 1]; ++i)
          g[rows.keys[i]] -= y * rows.values[i] / (1 + std::exp(margin));
        loss_and_rows[0] += std::log1p(std::exp(-margin));
      }
      gradient.increment(g);
      job.sum(loss_and_rows);  // after this, every worker's gradient is in
      if (job.is_first_worker()) {
        weights.axpy(-1 / loss_and_rows[1], gradient);
        gradient.fill(0);
        std::cout << "step " << step << ": loss " << loss_and_rows[0] / loss_and_rows[1] << '\n';
      }
      windlass::advance_clock(job);  // the next pull waits for that update
    }
  });
}
