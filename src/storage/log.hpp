#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace windlass::storage {

/// A file that grows, such as metrics.jsonl, with one writer at a time. It continues what the location holds.
/// A store cannot append, so there the file is uploaded again in the background, every few seconds.
class Log {
 public:
  virtual ~Log() = default;

  /// Never waits for a network.
  virtual void append(std::string_view bytes) = 0;

  /// Returns once readers can see all that was appended. The destructor tries the same, but cannot report a failure.
  virtual void flush() = 0;
};

/// Creates the file if there is none.
std::unique_ptr<Log> open_log(const std::string& location);

}  // namespace windlass::storage
