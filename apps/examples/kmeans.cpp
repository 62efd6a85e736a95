// k-means by iterative reduce. POINTS has a line "x y" for each point, and each worker reads only its part.
// mpirun -n 3 kmeans POINTS K

#include <algorithm>
#include <cmath>
#include <iostream>
#include <sstream>
#include <string>

#include "windlass/iterative_reduce.hpp"
#include "windlass/text.hpp"

namespace {

struct Point {
  double x = 0;
  double y = 0;

  bool operator==(const Point&) const = default;
};

using Points = std::vector<Point>;

/// The points that are nearest to one centre.
struct Tally {
  Point sum;
  double count = 0;

  void add(const Tally& other) {
    sum = {sum.x + other.sum.x, sum.y + other.sum.y};
    count += other.count;
  }
};

double distance(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

std::size_t nearest(const Points& centres, Point point) {
  return std::ranges::min_element(centres, {}, [&](Point centre) { return distance(centre, point); }) - centres.begin();
}

Points read_own_points(const windlass::Job& job, const std::string& file) {
  Points points;
  windlass::for_each_line(job, {file}, [&](std::string_view line) {
    std::istringstream words{std::string(line)};
    if ((words >> std::ws).eof()) return;
    Point& point = points.emplace_back();
    if (!(words >> point.x >> point.y) || !(words >> std::ws).eof()) throw windlass::InputError("expected 'x y'");
  });
  return points;
}

/// Each round adds the point that is farthest from the centres so far.
Points first_centres(const windlass::Job& job, const Points& points, int k) {
  const auto farthest = [](const Points& among, const Points& centres) {
    const auto gap = [&](Point point) {
      return centres.empty() ? 0 : distance(point, centres[nearest(centres, point)]);
    };
    return among.empty() ? Points{} : Points{*std::ranges::max_element(among, {}, gap)};
  };
  const auto propose = [&](const Points& centres) { return farthest(points, centres); };
  const auto choose = [&](const std::vector<Points>& proposals, Points centres) {
    Points all;
    for (const Points& proposal : proposals) all.insert(all.end(), proposal.begin(), proposal.end());
    if (all.empty()) throw windlass::InputError("there are no points");
    centres.push_back(farthest(all, centres).front());
    return centres;
  };
  return windlass::iterative_reduce(job, Points{}, k, propose, choose);
}

Points k_means(const windlass::Job& job, const Points& points, int k) {
  const auto tally = [&](const Points& centres) {
    std::vector<Tally> tallies(centres.size());
    for (const Point point : points) tallies[nearest(centres, point)].add({point, 1});
    return tallies;
  };
  const auto move_centres = [](const std::vector<std::vector<Tally>>& of_workers, Points centres) {
    for (std::size_t i = 0; i < centres.size(); ++i) {
      Tally all;
      for (const auto& tallies : of_workers) all.add(tallies[i]);
      if (all.count > 0) centres[i] = {all.sum.x / all.count, all.sum.y / all.count};
    }
    return centres;
  };
  return windlass::iterative_reduce(job, first_centres(job, points, k), 100, tally, move_centres, std::equal_to{});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3 || std::stoi(argv[2]) < 1) return std::cerr << "usage: kmeans POINTS K\n", 2;
  return windlass::run({}, [&](windlass::Job& job) {
    const Points centres = k_means(job, read_own_points(job, argv[1]), std::stoi(argv[2]));
    if (!job.is_first_worker()) return;
    for (const Point centre : centres) std::cout << centre.x << ' ' << centre.y << '\n';
  });
}
