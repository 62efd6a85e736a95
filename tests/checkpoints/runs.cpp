#include "runs.hpp"

#include <algorithm>
#include <csignal>

#include "base/fail.hpp"
#include "checkpoint/checkpoint.hpp"

namespace windlass::testing {

using namespace std::chrono_literals;

Runs::Runs() {
  folder_.write("norm.prototxt", data_layers("crop_size: 6 mirror: true") + R"(
layer { name: "conv" type: "Convolution" bottom: "data" top: "conv"
        convolution_param { num_output: 3 kernel_size: 3 weight_filler { type: "xavier" } } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv" }
layer { name: "tanh" type: "TanH" bottom: "conv" top: "conv" }
layer { name: "drop" type: "Dropout" bottom: "conv" top: "conv" dropout_param { dropout_ratio: 0.3 } }
layer { name: "classes" type: "InnerProduct" bottom: "conv" top: "classes"
        inner_product_param { num_output: 4 weight_filler { type: "xavier" } } }
layer { name: "cost" type: "SoftmaxWithLoss" bottom: "classes" bottom: "label" top: "cost" }
)");
}

void Runs::TearDown() {
  if (job_.valid() && job_.wait_for(0s) != std::future_status::ready && exists("pid-0")) send(SIGKILL, 0);
}

void Runs::start(int ranks, std::string_view arguments) {
  for (int rank = 0; rank < ranks_; ++rank) std::filesystem::remove(folder_ / fmt::format("pid-{}", rank));
  ranks_ = ranks;
  Command job = command(arguments);
  job.argv.insert(job.argv.begin(),
                  {"sh", "-c", R"(echo $$ >"pid-${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}"; exec "$@")", "sh"});
  job_ = std::async(std::launch::async, [=] { return run(ranks == 1 ? job : on_ranks(ranks, job)); });
}

void Runs::await(const std::function<bool()>& event) {
  while (!event()) {
    if (job_.wait_for(10ms) == std::future_status::ready) {
      throw std::runtime_error("the job has ended too soon: " + ::testing::PrintToString(end()));
    }
  }
}

void Runs::await_training(const std::string& run) {
  const auto size = [&] { return exists(run + "/metrics.jsonl") ? contents(run + "/metrics.jsonl").size() : 0; };
  await([&, before = size()] { return size() > before; });
}

void Runs::send(int signal, int rank) const { kill(std::stoi(contents(fmt::format("pid-{}", rank))), signal); }

std::vector<std::int64_t> Runs::steps(const std::string& run) const {
  auto found = published_steps(folder_ / run);
  std::ranges::reverse(found);
  return found;
}

std::string Runs::checkpoint(const std::string& run, std::int64_t step) { return checkpoint_folder(run, step); }

void Runs::expect_same_model(const std::string& run, const std::string& reference) const {
  EXPECT_TRUE(contents(run + "/model.caffemodel") == contents(reference + "/model.caffemodel"))
      << run << " differs from " << reference;
}

}  // namespace windlass::testing
