#include "data/red_first.hpp"

#include "base/fail.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

std::string mark_of(const std::string& lmdb) {
  const std::string folder = storage::is_folder(lmdb) ? lmdb : storage::parent(lmdb);
  return storage::join(folder.empty() ? "." : folder, "red-first");
}

}  // namespace

void mark_red_first(const std::string& lmdb) { storage::write_file(mark_of(lmdb), ""); }

bool are_red_first(const std::vector<std::string>& lmdbs) {
  const bool first = storage::exists(mark_of(lmdbs.front()));
  for (const std::string& lmdb : lmdbs) {
    if (storage::exists(mark_of(lmdb)) == first) continue;
    refuse("{} and {}: only one has its red first; convert it with --channels bgr", lmdbs.front(), lmdb);
  }
  return first;
}

std::optional<Channels> from_red_first(std::optional<Channels> wanted) {
  if (!wanted || wanted == Channels::grey) return wanted;
  return wanted == Channels::rgb ? Channels::bgr : Channels::rgb;
}

}  // namespace windlass
