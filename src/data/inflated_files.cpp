#include "data/inflated_files.hpp"

#include <fcntl.h>
#include <zlib.h>

#include <optional>

#include "base/fail.hpp"
#include "data/host_sharing.hpp"
#include "data/scratch_files.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr unsigned kBufferBytes = 1U << 18U;

void inflate_into(const storage::LocalFile& output, const std::string& location) {
  const std::string path = storage::fetch(location);
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(gzopen(path.c_str(), "rbe"), gzclose);
  if (!input) storage::fail_on(path, "open");
  gzbuffer(input.get(), kBufferBytes);
  std::string buffer(kBufferBytes, '\0');
  for (;;) {
    const int count = gzread(input.get(), buffer.data(), kBufferBytes);
    int code = Z_OK;
    // A file that is cut short fails no read, and the next read may forget the error.
    std::string_view cause = gzerror(input.get(), &code);
    if (cause.starts_with(path + ": ")) cause.remove_prefix(path.size() + 2);
    if (code != Z_OK) refuse("{}: the gzip file is damaged: {}", storage::public_name(location), cause);
    if (count <= 0) return;
    output.write(std::string_view(buffer).substr(0, count));
  }
}

}  // namespace

InflatedFiles inflate_files(const std::vector<std::string>& locations, HostGroup& host) {
  std::optional<TemporaryFile> temporary;
  std::vector<std::size_t> ends;
  host.once([&] {
    const storage::LocalFile output(temporary.emplace().path(), O_WRONLY);
    for (const std::string& location : locations) {
      inflate_into(output, location);
      ends.push_back(output.size());
    }
  });
  const auto path = share_from_first(host, temporary ? temporary->path() : "");
  InflatedFiles files{.mapping = std::make_unique<storage::MappedFile>(std::string(path.begin(), path.end()))};
  std::size_t start = 0;
  // Sharing these also keeps the first member from removing the file before all have mapped it.
  for (const std::size_t end : share_from_first(host, ends)) {
    files.contents.push_back(files.mapping->bytes().substr(start, end - start));
    start = end;
  }
  return files;
}

}  // namespace windlass
