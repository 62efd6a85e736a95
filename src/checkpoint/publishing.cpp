#include "checkpoint/publishing.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/checksum.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::string_view kReceipt = ".receipt";

std::string part_name(int owner) { return fmt::format("part-{:05}.h5", owner); }
std::string receipt_name(int owner) { return part_name(owner) += kReceipt; }

}  // namespace

void hand_in(const Part& part, const std::string& folder, int owner) {
  const StoredFile file = part.write(storage::join(folder, part_name(owner)));
  storage::write_file(storage::join(folder, receipt_name(owner)), to_text(file));
}

// One listing is one request to a store, and makes an NFS client forget which names were missing.
bool all_handed_in(const std::string& folder, std::span<const int> owners) {
  if (!storage::is_folder(folder)) return owners.empty();
  const auto names = storage::list(folder);
  return std::ranges::all_of(owners, [&](int owner) { return std::ranges::binary_search(names, receipt_name(owner)); });
}

std::vector<StoredFile> read_receipts(const std::string& folder, std::span<const int> owners) {
  std::vector<StoredFile> files;
  for (const int owner : owners) files.push_back(read_receipt(storage::join(folder, receipt_name(owner))));
  return files;
}

StoredFile add_file(const std::string& folder, const std::string& name, std::string_view bytes) {
  storage::write_file(storage::join(folder, name), bytes);
  return {.name = name, .bytes = std::ssize(bytes), .checksum = checksum_of(bytes)};
}

void publish(const std::string& folder, const Manifest& manifest) {
  storage::write_file(storage::join(folder, kManifestName), to_text(manifest));
  // The folder's own name must be on the disk too, before an older checkpoint goes.
  if (!storage::is_remote(folder))
    storage::LocalFile(storage::local_path(storage::join(folder, "..")), O_RDONLY).sync();
  for (const StoredFile& file : manifest.files) {
    if (!file.items.empty()) storage::remove(storage::join(folder, file.name + std::string(kReceipt)));
  }
}

void remove_checkpoint(const std::string& folder) {
  if (storage::is_folder(folder)) storage::remove(storage::join(folder, kManifestName));
  storage::remove(folder);
}

}  // namespace windlass
