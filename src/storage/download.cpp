#include "storage/download.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <semaphore>
#include <utility>

#include "base/fail.hpp"
#include "base/portable.hpp"
#include "storage/local_file.hpp"
#include "storage/md5.hpp"
#include "storage/parallel.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace windlass::storage {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kLeastPieceBytes = std::int64_t{4} << 20U;
constexpr std::int64_t kMostPieceBytes = std::int64_t{16} << 20U;  // the checksum follows by whole pieces
constexpr std::int64_t kBufferBytes = std::int64_t{256} << 10U;

/// One of the process's connections, which all its downloads share.
class Connection {
 public:
  Connection() { free().acquire(); }
  ~Connection() { free().release(); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

 private:
  static std::counting_semaphore<>& free() {
    static std::counting_semaphore<> count(kConnections);
    return count;
  }
};

class PieceHash {
 public:
  PieceHash() { XXH3_64bits_reset(&state_); }
  void add(std::string_view bytes) { XXH3_64bits_update(&state_, bytes.data(), bytes.size()); }
  std::uint64_t value() const { return XXH3_64bits_digest(&state_); }

 private:
  XXH3_state_t state_{};
};

/// The file holds the object, and after it the hash of each piece that has arrived. Unlike a flag, a hash needs no
/// sync between the piece and itself to be right after a crash.
class Download {
 public:
  Download(const Url& url, const Object& object, const fs::path& work)
      : url_(url),
        object_(object),
        file_(work, O_RDWR | O_CREAT),
        piece_bytes_(object.has_ranges
                         ? std::clamp<std::int64_t>(object.size / (2 * kConnections), kLeastPieceBytes, kMostPieceBytes)
                         : std::max<std::int64_t>(object.size, 1)),
        arrived_(ceil_div(object.size, piece_bytes_)) {}

  /// Returns whether the contents have the checksum that the store gave.
  bool run(Meter& meter) {
    std::vector<std::size_t> missing;
    std::int64_t missing_bytes = 0;
    for (std::size_t piece = 0; piece < arrived_.size(); ++piece) {
      arrived_[piece] = is_intact(piece);
      if (arrived_[piece]) continue;
      missing.push_back(piece);
      missing_bytes += bytes_of(piece).size();
    }
    require_room(missing_bytes);
    meter.expect(missing_bytes);
    const auto store = store_of(url_);
    in_parallel(missing.size(), [&](std::size_t i) {
      fetch(*store, missing[i], meter);
      std::unique_lock lock(mutex_);
      arrived_[missing[i]] = true;
      sum_what_has_arrived(lock);
    });
    std::unique_lock lock(mutex_);
    sum_what_has_arrived(lock);
    if (!object_.md5.empty() && md5_.hex() != object_.md5) return false;
    file_.resize(object_.size);
    file_.sync();
    return true;
  }

 private:
  Range bytes_of(std::int64_t piece) const {
    return overlap({piece * piece_bytes_, (piece + 1) * piece_bytes_}, {0, object_.size});
  }
  std::size_t hash_place(std::size_t piece) const { return object_.size + piece * sizeof(std::uint64_t); }

  void require_room(std::int64_t bytes) const {
    std::error_code unknown;
    const auto free = fs::space(file_.path(), unknown).available;
    if (unknown || std::cmp_greater_equal(free, bytes)) return;
    refuse("{}: needs {} in {}, where {} is free; clear the cache, or set WINDLASS_CACHE to a folder on a larger disk",
           url_.name(), format_bytes(bytes), file_.path().parent_path().parent_path().string(), format_bytes(free));
  }

  template <typename Hash>
  void add_piece_to(Hash& hash, std::size_t piece) const {
    Range rest = bytes_of(piece);
    std::vector<char> buffer(std::min(kBufferBytes, rest.size()));
    while (!rest.empty()) {
      const auto count = file_.read_at(rest.begin, buffer.data(), std::min(kBufferBytes, rest.size()));
      if (count == 0) return;
      hash.add({buffer.data(), count});
      rest.begin += static_cast<std::int64_t>(count);
    }
  }

  bool is_intact(std::size_t piece) const {
    std::uint64_t recorded = 0;
    file_.read_at(hash_place(piece), reinterpret_cast<char*>(&recorded), sizeof recorded);
    if (recorded == 0) return false;
    PieceHash hash;
    add_piece_to(hash, piece);
    return hash.value() == recorded;
  }

  void fetch(Store& store, std::size_t piece, Meter& meter) const {
    const Connection connection;
    const Range bytes = bytes_of(piece);
    auto written = bytes.begin;
    PieceHash hash;
    std::string buffer;  // libcurl delivers 16 KiB at a time, and the file system prefers more
    const auto flush = [&] {
      hash.add(buffer);
      file_.write_at(written, buffer);
      written += std::ssize(buffer);
      meter.add(std::ssize(buffer));
      buffer.clear();
    };
    store.read(url_, object_, bytes, [&](std::string_view more) {
      buffer += more;
      if (std::ssize(buffer) >= kBufferBytes) flush();
    });
    flush();
    const std::uint64_t value = hash.value();
    file_.write_at(hash_place(piece), {reinterpret_cast<const char*>(&value), sizeof value});
    sync_file_range(file_.descriptor(), bytes.begin, bytes.size(), SYNC_FILE_RANGE_WRITE);  // shortens the last sync
  }

  /// MD5 takes the pieces in order, so one thread at a time is here, while the others go on fetching.
  void sum_what_has_arrived(std::unique_lock<std::mutex>& lock) {
    if (object_.md5.empty() || std::exchange(summing_, true)) return;
    for (; summed_ < arrived_.size() && arrived_[summed_]; ++summed_) {
      lock.unlock();
      add_piece_to(md5_, summed_);
      lock.lock();
    }
    summing_ = false;
  }

  const Url& url_;
  const Object& object_;
  LocalFile file_;
  std::int64_t piece_bytes_;
  std::mutex mutex_;
  std::vector<bool> arrived_;
  bool summing_ = false;
  Md5 md5_;
  std::size_t summed_ = 0;  // pieces
};

}  // namespace

void download(const Url& url, const Object& object, const fs::path& work, const fs::path& target, Meter& meter) {
  for (int attempts = 1; !Download(url, object, work).run(meter); ++attempts) {
    fs::remove(work);
    if (attempts == 2)
      throw std::runtime_error(url.name() + ": the contents do not have the checksum that the store gives");
  }
  fs::create_directories(target.parent_path());
  fs::rename(work, target);
}

}  // namespace windlass::storage
