#include "storage/log.hpp"

#include <fmt/format.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "storage/storage.hpp"

namespace windlass::storage {
namespace {

constexpr std::size_t kMaxLogBytes = std::size_t{1} << 30U;
constexpr std::chrono::seconds kLeastPause{5};
constexpr std::size_t kUploadedBytesPerSecond = 100'000;  // so that a long log is uploaded less often

class LocalLog final : public Log {
 public:
  explicit LocalLog(std::string location) : location_(std::move(location)) { storage::append(location_, ""); }
  void append(std::string_view bytes) override { storage::append(location_, bytes); }
  void flush() override {}

 private:
  std::string location_;
};

class RemoteLog final : public Log {
 public:
  explicit RemoteLog(std::string location) : location_(std::move(location)) {
    if (file_info(location_)) {
      text_ = read_file(location_, kMaxLogBytes);
    } else {
      write_file(location_, "", IfExists::replace);
    }
    uploaded_ = text_.size();
    uploader_ = std::jthread([this](const std::stop_token& stop) { keep_uploading(stop); });
  }

  void append(std::string_view bytes) override {
    const std::scoped_lock lock(text_mutex_);
    text_ += bytes;
  }

  void flush() override {
    const std::scoped_lock turn(upload_mutex_);
    std::unique_lock lock(text_mutex_);
    if (text_.size() == uploaded_) return;
    const std::string text = text_;
    lock.unlock();
    write_file(location_, text, IfExists::replace);
    uploaded_ = text.size();
  }

 private:
  /// Uploads once more after the request to stop.
  void keep_uploading(const std::stop_token& stop) {
    std::condition_variable_any alarm;
    for (bool last = false; !last;) {
      std::unique_lock lock(text_mutex_);
      const auto pause = kLeastPause + std::chrono::seconds(text_.size() / kUploadedBytesPerSecond);
      last = alarm.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); });
      lock.unlock();
      try {
        flush();
      } catch (const std::exception& error) {
        fmt::print(stderr, "windlass: warning: {}\n", error.what());
      }
    }
  }

  std::string location_;
  std::mutex text_mutex_;
  std::string text_;
  std::mutex upload_mutex_;
  std::size_t uploaded_ = 0;
  std::jthread uploader_;
};

}  // namespace

std::unique_ptr<Log> open_log(const std::string& location) {
  if (is_remote(location)) return std::make_unique<RemoteLog>(location);
  return std::make_unique<LocalLog>(location);
}

}  // namespace windlass::storage
