// Matrix factorisation as a model of your own: a rating is a shared bias plus the product of a user's and an item's
// embeddings. RATINGS has a line "user item rating" for each; every tenth is held out.
// mpirun -n 3 matrix_factorization RATINGS OUT SERVERS

#include <fstream>
#include <iostream>
#include <numeric>
#include <string>

#include "windlass/training.hpp"

namespace {

constexpr std::int64_t kFactors = 8;

struct Rating {
  windlass::Key user = 0;
  windlass::Key item = 0;
  float value = 0;
};

struct Ratings {
  std::vector<Rating> training;
  std::vector<Rating> held_out;
};

Ratings read_ratings(const std::string& path) {
  Ratings ratings;
  std::ifstream file(path);
  std::size_t count = 0;
  for (Rating rating; !(file >> std::ws).eof();) {
    ++count;
    if (!(file >> rating.user >> rating.item >> rating.value)) {
      throw windlass::InputError(path + ": cannot read rating " + std::to_string(count) + " as 'user item rating'");
    }
    (count % 10 == 0 ? ratings.held_out : ratings.training).push_back(rating);
  }
  return ratings;
}

/// Returns the batch's sum of squared errors. In training it also adds their gradients.
double squared_errors(const std::vector<Rating>& ratings, const windlass::Minibatch& batch) {
  std::vector<windlass::Key> user_keys;
  std::vector<windlass::Key> item_keys;
  for (const std::int64_t sample : batch.samples) {
    user_keys.push_back(ratings[sample].user);
    item_keys.push_back(ratings[sample].item);
  }
  const windlass::EmbeddingRows users = batch.look_up(0, user_keys);
  const windlass::EmbeddingRows items = batch.look_up(1, item_keys);

  double sum = 0;
  for (std::size_t i = 0; i < batch.samples.size(); ++i) {
    const auto user = users.weights[i];
    const auto item = items.weights[i];
    const float error =
        std::inner_product(user.begin(), user.end(), item.begin(), batch.weights[0]) - ratings[batch.samples[i]].value;
    sum += error * error;
    if (batch.gradient.empty()) continue;
    batch.gradient[0] += 2 * error;
    for (std::int64_t factor = 0; factor < kFactors; ++factor) {
      users.gradients[i][factor] += 2 * error * item[factor];
      items.gradients[i][factor] += 2 * error * user[factor];
    }
  }
  return sum;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return std::cerr << "usage: matrix_factorization RATINGS OUT SERVERS\n", 2;
  bool stopped = false;
  const int status = windlass::run({.servers = std::stoi(argv[3])}, [&](windlass::Job& job) {
    const Ratings ratings = job.is_worker() ? read_ratings(argv[1]) : Ratings{};
    const windlass::UserModel model{
        .name = "ratings",
        .samples = std::ssize(ratings.training),
        .weights = 1,
        .embeddings = {{"users", kFactors, 0.1}, {"items", kFactors, 0.1}},
        .gradient = [&](const auto& batch) { return squared_errors(ratings.training, batch); },
        .validate =
            [&](const auto& batch) { return windlass::NamedValues{{"loss", squared_errors(ratings.held_out, batch)}}; },
        .validation_samples = std::ssize(ratings.held_out)};
    const windlass::TrainingOptions options{
        .out = argv[2], .epochs = 10, .global_batch = 256, .optimizer = windlass::UpdateRule::adagrad, .lr = 0.3};
    stopped = windlass::train(job, model, options).stopped;
  });
  return stopped ? 75 : status;  // as `windlass train` says "run me again"
}
