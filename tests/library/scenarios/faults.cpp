#include <chrono>
#include <thread>

#include "toy_model.hpp"
#include "windlass/iterative_reduce.hpp"
#include "windlass/text.hpp"

namespace scenarios {

void commit_fault(windlass::Job& job, const std::string& fault, const std::string& folder) {
  const bool is_last = job.is_worker() && job.index() == job.workers() - 1;
  const auto fail_if = [&](std::string_view name, bool here) {
    if (fault == name && here) throw std::runtime_error("on purpose");
  };
  if (fault == "line" || fault == "combine") {
    if (!job.is_worker()) return;
    windlass::for_each_line(job, {folder + "/lines.txt"},
                            [&](std::string_view line) { fail_if("line", line == "bad"); });
    iterative_reduce(job, 0, 2, [](int) { return 0; }, [&](const auto&, int) { return fail_if("combine", true), 0; });
    return;
  }
  const windlass::UserModel sound = toy::model();
  windlass::UserModel model = sound;
  model.gradient = [&, steps = 0](const windlass::Minibatch& batch) mutable {
    fail_if("gradient", ++steps == 3 && is_last);
    if (fault == "hang" && is_last) std::this_thread::sleep_for(std::chrono::hours(1));
    return sound.gradient(batch);
  };
  model.validate = [&](const windlass::Minibatch& batch) {
    return fail_if("validate", is_last), sound.validate(batch);
  };
  model.update = [&](const windlass::WeightUpdate& update) {
    fail_if(update.table ? "update-row" : "update", update.step == 1);
  };
  if (fault == "samples" && is_last) ++model.samples;
  if (fault == "name") model.embeddings[0].name = "../up";
  train(job, model, {.out = folder + "/run", .iters = 5, .batch = fault == "batch" ? 0 : 4, .quiet = true});
}

}  // namespace scenarios
