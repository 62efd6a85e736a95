#include "jobs.hpp"

#include <fmt/format.h>

#include <thread>

namespace windlass::testing {

using namespace std::chrono_literals;

void Jobs::TearDown() {
  if (!std::filesystem::exists(folder_ / "jobs")) return;
  if (HasFailure()) ADD_FAILURE() << logs();
  attempt("cancel --patience 0");
}

Outcome Jobs::attempt(std::string_view arguments, const Words& more) const {
  Command words = command(arguments);
  words.argv.insert(words.argv.end(), more.begin(), more.end());
  words.timeout = 200s;
  return execute(words);
}

std::string Jobs::expect_success(std::string_view arguments, const Words& more) const {
  const Outcome outcome = attempt(arguments, more);
  EXPECT_EQ(outcome.status, 0) << arguments << '\n' << outcome;
  return outcome.out;
}

Json Jobs::await(const std::function<bool(const Json&)>& wanted) const {
  for (const auto deadline = std::chrono::steady_clock::now() + 200s;; std::this_thread::sleep_for(250ms)) {
    Json now = status();
    if (wanted(now)) return now;
    const bool has_ended = now["state"] == "done" || now["state"] == "failed" || now["state"] == "cancelled";
    if (has_ended || std::chrono::steady_clock::now() > deadline)
      throw std::runtime_error("the job got no further than " + now.dump(2));
  }
}

Json Jobs::await_state(const std::string& state) const {
  return await([&](const Json& now) { return now["state"] == state; });
}

Json Jobs::await_progress(const std::string& key) const {
  return await([&](const Json& now) { return now.value("progress", Json::object()).value(key, 0) > 0; });
}

void Jobs::submit_interruptible(const std::string& options, const std::string& training) const {
  folder_.write("interruptible", fmt::format(R"(steps=1000000000
if [ "$WINDLASS_START" != 1 ]; then
  until [ -s steps ]; do sleep 0.1; done
  steps=$(cat steps)
fi
echo $$ >"pid-$PMIX_RANK"
exec "$1" {} {} --servers "$WINDLASS_SERVERS" --iters "$steps" --out disturbed
)",
                                             kTraining, training));
  expect_success("submit --wait --out disturbed " + options + " -- sh interruptible", command("").argv);
}

std::int64_t Jobs::finish_restarted() const {
  const Json restarted = await([](const Json& now) { return now["restarts"] == 1; });
  const std::int64_t saved = restarted["progress"].value("checkpoint", 0);
  EXPECT_GT(saved, 0);
  folder_.write("steps", std::to_string(saved + 40));
  EXPECT_EQ(await_state("done")["restarts"], 1);
  EXPECT_EQ(summary("disturbed")["iterations"], saved + 40);
  return saved + 40;
}

void Jobs::expect_same_undisturbed(const std::string& options, std::int64_t steps) const {
  expect_success(fmt::format("submit {} -- {} --iters {} --out undisturbed", options, kTraining, steps));
  await_state("done");
  EXPECT_TRUE(contents("disturbed/model.caffemodel") == contents("undisturbed/model.caffemodel"));
}

std::string Jobs::logs() const {
  return run({.argv = {"sh", "-c", "tail -n 25 jobs/*/*.log"}, .directory = folder_.path()}).out;
}

}  // namespace windlass::testing
