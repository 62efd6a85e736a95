#include "train/stop_signals.hpp"

#include <atomic>

namespace windlass {
namespace {

std::atomic<bool> signalled = false;

void raise_flag(int /*signal*/) { signalled = true; }

void install_handler(int signal) {
  struct sigaction action{};
  action.sa_handler = raise_flag;
  action.sa_flags = static_cast<int>(SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0));
  sigaction(signal, &action, nullptr);
}

}  // namespace

StopSignals::StopSignals(Cluster& cluster) : cluster_(cluster) { cluster.relay_stop(&signalled); }

StopSignals::~StopSignals() {
  for (const auto& [signal, action] : earlier_) sigaction(signal, &action, nullptr);
  cluster_.relay_stop(nullptr);
  signalled = false;
}

void StopSignals::catch_signal(int signal) {
  struct sigaction earlier{};
  sigaction(signal, nullptr, &earlier);
  if (cluster_.is_guest() && earlier.sa_handler != SIG_DFL) return;
  earlier_.emplace_back(signal, earlier);
  install_handler(signal);
}

void hold_early_stop_signal() { install_handler(SIGUSR1); }

}  // namespace windlass
