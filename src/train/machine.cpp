#include "train/machine.hpp"

#include <omp.h>

#include <iostream>

#include "backend/cpu/library_version.hpp"
#include "base/fail.hpp"
#include "base/text.hpp"
#include "launch/spec.hpp"
#include "train/terminal.hpp"

namespace windlass {

Machine set_up_machine(Cluster& cluster, const MachineOptions& options, int servers) {
  cluster.set_timeout(std::chrono::duration<double>(options.timeout_seconds));
  Machine machine;
  cluster.together([&] {
    cluster.assign_roles(servers);
    machine.threads = options.threads.value_or(cluster.default_threads());
    omp_set_num_threads(machine.threads);
    if (cluster.self().role == Role::worker) machine.device = choose_device(cluster, options, machine.threads);
  });
  cluster.together([&] {
    const Backend* backend = machine.device.backend.get();
    machine.survey = survey_job(cluster, {.device = backend != nullptr ? backend->description() : "cpu",
                                          .threads = machine.threads,
                                          .uses_nccl = machine.device.own_gpu != nullptr});
  });
  machine.survey.versions.insert({{"windlass", fmt::format("{}.{}.{}", WINDLASS_VERSION_NUMBERS)},
                                  {"compiler", __VERSION__},
                                  {"onednn", onednn_version()}});
  machine.progress = is_first_worker(cluster) && !options.quiet ? make_progress(std::cout, output_terminal_columns())
                                                                : std::make_unique<Progress>();
  return machine;
}

void introduce(const Machine& machine, const Cluster& cluster) {
  const JobLayout& layout = cluster.layout();
  const int servers = layout.count(Role::server);
  machine.progress->say(fmt::format("layout: {}{} on {}", servers > 0 ? counted(servers, "server") + " and " : "",
                                    counted(layout.count(Role::worker), "worker"),
                                    counted(layout.host_count(), "host")));
  machine.progress->say("device: " + machine.device.backend->description());
  for (const std::string& note : machine.device.notes) machine.progress->say(note);
  if (const std::string note = machine.device.fallbacks(); !note.empty()) machine.progress->say(note);
  if (const std::string network = machine.survey.network(); !network.empty())
    machine.progress->say("network: " + network);
  for (const std::string& warning : machine.survey.warnings) machine.progress->say("warning: " + warning);
  if (is_first_worker(cluster)) launch::announce(layout, machine.survey);
}

}  // namespace windlass
