// Holds two tables to two std::maps under random calls from all workers. Every worker draws all workers' calls from one
// seed, applies them all to its own maps, and makes its own on the tables.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "tables/scenarios/scenarios.hpp"

namespace windlass::scenarios {
namespace {

struct Kind {
  std::int64_t rows = 0;  // none: sparse
  TableOptions options;
  std::size_t most_keys = 40;
  int rounds = 12;
};

template <typename T>
class Trial {
 public:
  Trial(Job& job, const Kind& kind, std::uint64_t seed, std::string folder)
      : job_(job), kind_(kind), width_(kind.options.width), random_(seed), folder_(std::move(folder)) {
    tables_.push_back(dense() ? Table<T>::dense(job, kind.rows, kind.options) : Table<T>::sparse(job, kind.options));
    tables_.push_back(tables_[0].duplicate());
    for (Model& model : models_) reset(model);
  }

  void run() {
    for (int round = 0; round < kind_.rounds; ++round) {
      if (kind_.options.repeatable) {
        const auto before = models_;
        for (int worker = 0; worker < job_.workers(); ++worker) change_anyhow(worker, 4);
        compare(before);
      } else {
        for (int worker = 0; worker < job_.workers(); ++worker) add_whole_numbers(worker);
        next_clock();
        const int alone = static_cast<int>(below(job_.workers()));
        change_anyhow(alone, 6);
        if (alone == job_.index()) compare(models_);
      }
      next_clock();
      compare(models_);
      next_clock();
    }
    if (job_.is_first_worker()) tables_[0].save(folder_);
    synchronize_tables(job_);
    if (job_.index() == job_.workers() - 1) tables_[1].load(folder_);
    models_[1] = models_[0];
    synchronize_tables(job_);
    compare(models_);
  }

 private:
  using Row = std::vector<T>;
  using Model = std::map<Key, Row>;

  bool dense() const { return kind_.rows > 0; }
  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  T small() { return static_cast<T>(below(9)) - 4; }
  Row& row(Model& model, Key key) const { return model.try_emplace(key, width_).first->second; }

  void next_clock() { kind_.options.staleness == 0 ? advance_clock(job_) : synchronize_tables(job_); }

  void reset(Model& model) const {
    model.clear();
    for (std::int64_t key = 0; key < kind_.rows; ++key) row(model, key);
  }

  // Sparse keys lie at both ends of their range and all over it, and recur.
  std::vector<Key> some_keys(std::mt19937_64& random) const {
    std::vector<Key> keys(random() % (kind_.most_keys + 1));
    for (Key& key : keys) {
      key = random() % (dense() ? kind_.rows : kind_.most_keys);
      if (!dense()) key = std::array{key, ~key, key * 0x9e3779b97f4a7c15U}[random() % 3];
    }
    return keys;
  }

  Row some_values(std::size_t rows) {
    Row values(rows * width_);
    std::ranges::generate(values, [&] { return small(); });
    return values;
  }

  template <typename Change>
  void change_rows(Model& model, const std::vector<Key>& keys, const Row& values, Change change) {
    auto value = values.begin();
    for (const Key key : keys) {
      for (T& own : row(model, key)) own = change(own, *value++);
    }
  }

  template <typename Change>
  void change_all(Model& model, Model& other, Change change) {
    for (const auto& entry : other) row(model, entry.first);
    for (auto& [key, values] : model) {
      const Row theirs = other.contains(key) ? other.at(key) : Row(width_);
      std::ranges::transform(values, theirs, values.begin(), change);
    }
  }

  /// Such sums are exact, in any order.
  void add_whole_numbers(int worker) {
    for (int call = 0; call < 3; ++call) {
      const auto which = below(2);
      const auto keys = some_keys(random_);
      const Row values = some_values(keys.size());
      change_rows(models_[which], keys, values, std::plus{});
      if (worker == job_.index()) tables_[which].increment_async(keys, values);
    }
  }

  void change_anyhow(int worker, int calls) {
    for (int call = 0; call < calls; ++call) {
      const auto which = below(2);
      below(2) == 0 ? change_by_key(worker == job_.index() ? &tables_[which] : nullptr, models_[which])
                    : change_whole(worker == job_.index(), which, below(4) == 0 ? which : 1 - which);
    }
    const auto tame = [](T value, T bound) { return std::isfinite(value) ? std::trunc(std::fmod(value, bound)) : 1; };
    for (std::size_t which = 0; which < 2; ++which) {
      change_all(models_[which], models_[which], [&](T own, T) { return tame(own, 50); });
      if (worker == job_.index()) tables_[which].map(tame, T{50});
    }
  }

  void change_by_key(Table<T>* table, Model& model) {
    auto keys = some_keys(random_);
    const auto call = below(dense() ? 7 : 5);
    if (call == 3 || call == 4) keys.resize(1);
    if (call > 4) {
      keys.resize(kind_.rows);
      std::iota(keys.begin(), keys.end(), 0);
    }
    const Row values = some_values(keys.size());
    const auto blend = [](Key, std::span<T> own, std::span<const T> input, int times) {
      for (std::size_t i = 0; i < own.size(); ++i) own[i] = input[i] - own[i] / static_cast<T>(times);
    };
    change_rows(model, keys, values, [&](T own, T given) {
      return call == 2 ? given - own / 2 : (call == 0 || call == 3 || call == 5 ? own + given : given);
    });
    if (table == nullptr) return;
    if (call == 0) table->increment(keys, values);
    if (call == 1) table->overwrite_async(keys, values);
    if (call == 2) table->update(keys, values, blend, 2);
    if (call == 3) table->increment_row(keys[0], values);
    if (call == 4) table->overwrite_row(keys[0], values);
    if (call == 5) table->increment(values);
    if (call == 6) table->overwrite(values);
  }

  void change_whole(bool mine, std::size_t which, std::size_t other) {
    Table<T>& table = tables_[which];
    Table<T>& second = tables_[other];
    Model& model = models_[which];
    const T x = small();
    const auto alone = [&](const auto& change, const auto& call) {
      change_all(model, model, [&](T own, T) { return change(own); });
      if (mine) call();
    };
    const auto paired = [&](const auto& change, const auto& call) {
      change_all(model, models_[other], change);
      if (mine) call();
    };
    switch (below(12)) {
      case 0:
        return alone([&](T) { return x; }, [&] { table.fill(x); });
      case 1:
        return alone([&](T own) { return own * x; }, [&] { table.scale(x); });
      case 2:
        return alone([&](T own) { return own + x; }, [&] { table.shift(x); });
      case 3:
        return paired([](T, T theirs) { return theirs; }, [&] { table.copy(second); });
      case 4:
        return paired([&](T own, T theirs) { return own + x * theirs; }, [&] { table.axpy(x, second); });
      case 5:
        return paired(std::minus{}, [&] { table.subtract(second); });
      case 6:
        return paired(std::multiplies{}, [&] { table.multiply(second); });
      case 7:
        return paired([](T own, T theirs) { return own == 0 ? 0 : own / theirs; }, [&] { table.divide(second); });
      case 8:
        return paired([](T a, T b) { return 2 * a - b; },
                      [&] { table.zip(second, [](T a, T b) { return 2 * a - b; }); });
      case 9:
        for (auto& [key, values] : model) values.back() += static_cast<T>(key % 5);
        if (mine) table.update_all([](Key key, std::span<T> own) { own.back() += static_cast<T>(key % 5); });
        return;
      case 10:
        for (const auto& [key, values] : models_[other]) row(model, key).front() += values.back();
        reset(models_[other]);
        if (mine)
          table.absorb(second, [](Key, std::span<T> own, std::span<const T> sum) { own.front() += sum.back(); });
        return;
      default:
        reset(model);
        if (mine) table.reset();
    }
  }

  void compare(const std::array<Model, 2>& models) {
    double dot = 0;
    for (const auto& [key, values] : models[0]) {
      if (models[1].contains(key))
        dot = std::inner_product(values.begin(), values.end(), models[1].at(key).begin(), dot);
    }
    require(tables_[0].dot(tables_[1]) == dot, "dot");
    for (std::size_t which = 0; which < 2; ++which) {
      compare_by_key(tables_[which], models[which]);
      compare_whole(tables_[which], models[which]);
    }
  }

  void compare_by_key(const Table<T>& table, const Model& model) {
    const auto keys = some_keys(own_random_);
    Row wanted;
    Row ends;
    for (const Key key : keys) {
      const Row values = model.contains(key) ? model.at(key) : Row(width_);
      wanted.insert(wanted.end(), values.begin(), values.end());
      ends.insert(ends.end(), {values.back() + 3, static_cast<T>(key % 7), 0});
    }
    const auto last_and_key = [](Key key, std::span<const T> values, std::span<T> output, short more) {
      output[0] = values.back() + more;
      output[1] = static_cast<T>(key % 7);
    };
    Future<T> got = table.get(keys, 3, last_and_key, short{3});
    require(table.pull(keys) == wanted, "pull by key");
    require(got.ready() && got.get() == ends, "a user's get function");
  }

  void compare_whole(const Table<T>& table, const Model& model) {
    Entries<T> all;
    for (const auto& [key, values] : model) {
      all.keys.push_back(key);
      all.values.insert(all.values.end(), values.begin(), values.end());
    }
    const Entries<T> entries = table.entries();
    require(entries.keys == all.keys && entries.values == all.values, "entries");
    require(!dense() || table.pull() == all.values, "pull");
    require(table.stored_rows() == std::ssize(model), "stored_rows");
    const auto total = [&](const auto& term) {
      return std::transform_reduce(all.values.begin(), all.values.end(), 0.0, std::plus{}, term);
    };
    require(table.sum() == total([](double value) { return value; }), "sum");
    require(table.norm1() == total([](double value) { return std::abs(value); }), "norm1");
    require(table.norm2() == std::sqrt(total([](double value) { return value * value; })), "norm2");
    require(table.nnz() == std::ssize(all.values) - std::ranges::count(all.values, T{0}), "nnz");
    const auto [least, most] = std::ranges::minmax(model.empty() ? Row{0} : all.values);
    require(table.min() == least && table.max() == most && table.norm_max() == std::max(-least, most), "the extremes");
    const auto add_key = [](Key& sum, Key key, std::span<const T>) { sum += key; };
    require(table.reduce(Key{0}, add_key, std::plus{}) == std::reduce(all.keys.begin(), all.keys.end()), "reduce");
  }

  Job& job_;
  Kind kind_;
  std::size_t width_;
  std::mt19937_64 random_;
  std::mt19937_64 own_random_{random_() + job_.index()};
  std::string folder_;
  std::vector<Table<T>> tables_;
  std::array<Model, 2> models_;
};

}  // namespace

void check_random_calls(Job& job, const std::string& folder) {
  const std::vector<Kind> kinds{
      {.rows = 0},
      {.rows = 53},
      {.rows = 0, .options = {.width = 3, .repeatable = true}},
      {.rows = 2, .options = {.width = 5, .repeatable = true}},
      {.rows = 0, .options = {.width = 2, .staleness = kAsynchronous}, .rounds = 4},
      // Calls of many messages, and rows that are wider than one.
      {.rows = 0, .most_keys = 30000, .rounds = 1},
      {.rows = 4000, .options = {.width = 30, .repeatable = true}, .most_keys = 9000, .rounds = 1},
      {.rows = 0, .options = {.width = 40000}, .most_keys = 2, .rounds = 1}};
  for (std::size_t i = 0; i < kinds.size(); ++i) {
    const std::uint64_t seed = 1000 * i + 10 * job.workers() + job.servers();
    const std::string saved = fmt::format("{}/kind-{}", folder, i);
    if ((i + job.workers()) % 2 == 0) {
      Trial<float>(job, kinds[i], seed, saved).run();
    } else {
      Trial<double>(job, kinds[i], seed, saved).run();
    }
  }
}

}  // namespace windlass::scenarios
