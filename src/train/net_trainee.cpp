#include <filesystem>

#include "train/net_learner.hpp"
#include "train/trainee.hpp"

namespace windlass {
namespace {

class NetTrainee final : public Trainee {
 public:
  explicit NetTrainee(const TrainingSite& site) : site_(site) {
    if (site.cluster.self().role != Role::worker) return;
    solver_ = choose_solver(site.options);
    learner_.emplace(site.options, solver_, site.cluster, site.machine.device, site.time_sheet);
  }

  Exchange& connect() override {
    const auto& files = site_.options.weights.empty() ? solver_.weights : site_.options.weights;
    const auto initialize = [&](std::span<float> weights) {
      // A checkpoint has it all, and the files that the run started from may be gone.
      if (!site_.options.resumed) learner_->initialize(weights, files, *site_.machine.progress);
    };
    if (!learner_) return *(host_exchange_ = make_exchange(site_.cluster, {}, initialize));
    if (ResidentExchange* resident = learner_->resident_exchange()) {
      resident->start(initialize);
      learner_->connect(*resident);
      return *resident;
    }
    host_exchange_ = make_exchange(site_.cluster, learner_->exchange_settings(), initialize, settings().sync);
    learner_->connect(*host_exchange_);
    return *host_exchange_;
  }

  Learner& learner() override { return *learner_; }
  const RunSettings& settings() const override { return learner_->settings(); }
  std::string name() const override { return std::filesystem::path(solver_.model.train.path).stem(); }
  void introduce(Progress& progress) const override { learner_->introduce(progress); }
  std::vector<std::string> classes() const override { return learner_->classes(); }
  std::int64_t chunks_read() const override { return learner_->chunks_read(); }
  std::optional<StepProfile> step_profile() const override { return learner_->step_profile(); }
  bool syncs_batch_norm() const override { return learner_->syncs_batch_norm(); }

 private:
  TrainingSite site_;
  Solver solver_;
  std::unique_ptr<Exchange> host_exchange_;
  std::optional<NetLearner> learner_;  // on workers
};

}  // namespace

std::unique_ptr<Trainee> make_net_trainee(const TrainingSite& site) { return std::make_unique<NetTrainee>(site); }

}  // namespace windlass
