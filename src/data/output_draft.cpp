#include "data/output_draft.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/fail.hpp"

namespace windlass {
namespace {

namespace fs = std::filesystem;

std::atomic<const OutputDraft*> current_draft = nullptr;

/// Removes the drafts whose names differ from `ours` only after the last hyphen, and that no process has locked.
/// Where the file system has no locks, that is none.
void remove_abandoned(const fs::path& ours) {
  const std::string name = ours.filename();
  const std::string stem = name.substr(0, name.rfind('-') + 1);
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(ours.parent_path(), ignored)) {
    const std::string other = entry.path().filename();
    if (other.size() != name.size() || !other.starts_with(stem)) continue;
    const int descriptor = open(entry.path().c_str(), O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) fs::remove_all(entry.path(), ignored);
    close(descriptor);
  }
}

}  // namespace

OutputDraft::OutputDraft(const std::string& location, const std::vector<std::string>& files) : draft_(location) {
  expect(current_draft == nullptr, "there is one output at a time");
  remove_abandoned(path());
  if (!files.empty()) storage::make_folder(path().native());
  locked_.emplace(path(), files.empty() ? O_RDWR | O_CREAT | O_EXCL : O_RDONLY);
  flock(locked_->descriptor(), LOCK_EX | LOCK_NB);

  for (const std::string& file : files) paths_.push_back(path() / file);
  paths_.push_back(path());
  current_draft = this;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;  // as under nohup
    std::signal(signal, remove_and_die);
    caught_.push_back(signal);
  }
}

OutputDraft::~OutputDraft() {
  for (const int signal : caught_) std::signal(signal, SIG_DFL);
  current_draft = nullptr;
}

void OutputDraft::remove_and_die(int signal) {
  if (const OutputDraft* draft = current_draft) {
    for (const std::string& path : draft->paths_) {
      if (unlink(path.c_str()) != 0) rmdir(path.c_str());
    }
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace windlass
