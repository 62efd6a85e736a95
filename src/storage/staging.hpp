#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

/// More ways than `fetch` to get at remote files.
namespace windlass::storage {

/// `fetch` for each location, several at once and with one report of progress.
std::vector<std::string> fetch_all(const std::vector<std::string>& locations);

/// Parts of one version of a remote file, for a look at its header. Nothing goes into the cache.
struct RemoteFile {
  std::int64_t size = 0;

  /// Fills `into`, which must not reach past the end. Each call is a round trip.
  std::function<void(std::int64_t offset, std::span<char> into)> read;
};

RemoteFile open_remote(const std::string& location);

/// What a remote location holds, and which server and credentials reach it, as lines for people. It reads a little of
/// the first file, and refuses a location where there is nothing.
std::string describe_remote(const std::string& location);

}  // namespace windlass::storage
