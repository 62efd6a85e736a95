#include "checkpoint/checkpoint.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "base/fail.hpp"
#include "checkpoint/checksum.hpp"
#include "storage/local_file.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{1} << 20U;
constexpr std::string_view kStepPrefix = "step-";

std::string folder_name(std::int64_t step) { return fmt::format("{}{:08}", kStepPrefix, step); }

class InputFile {
 public:
  explicit InputFile(std::string location)
      : location_(std::move(location)), file_(storage::fetch(location_), O_RDONLY | O_NONBLOCK) {}

  std::int64_t size() const { return static_cast<std::int64_t>(file_.size()); }

  /// Fills `values` from the array that starts at byte `offset`, beginning with its element `first`.
  template <typename T>
  void read(std::int64_t offset, std::int64_t first, std::span<T> values) const {
    offset += first * std::int64_t{sizeof(T)};
    for (auto left = std::as_writable_bytes(values); !left.empty();) {
      const auto count = TEMP_FAILURE_RETRY(pread(file_.descriptor(), left.data(), left.size(), offset));
      if (count < 0) storage::fail_on(storage::public_name(location_), "read");
      if (count == 0) refuse("{}: is cut short", storage::public_name(location_));
      left = left.subspan(count);
      offset += count;
    }
  }

 private:
  std::string location_;
  storage::LocalFile file_;
};

}  // namespace

void warn(const std::string& text) { std::fputs(("warning: " + text + "\n").c_str(), stderr); }

std::string checkpoints_folder(const std::string& run) { return storage::join(run, "checkpoints"); }

std::string checkpoint_folder(const std::string& run, std::int64_t step) {
  return storage::join(checkpoints_folder(run), folder_name(step));
}

bool is_checkpoint(const std::string& folder) { return storage::exists(storage::join(folder, kManifestName)); }

std::vector<std::int64_t> begun_steps(const std::string& run) {
  std::vector<std::int64_t> steps;
  if (!storage::is_folder(checkpoints_folder(run))) return steps;
  for (const std::string& name : storage::list(checkpoints_folder(run))) {
    if (!name.starts_with(kStepPrefix)) continue;
    std::int64_t step = -1;
    std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
    if (step >= 0 && name == folder_name(step)) steps.push_back(step);
  }
  std::ranges::sort(steps, std::greater{});
  return steps;
}

std::vector<std::int64_t> published_steps(const std::string& run) {
  auto steps = begun_steps(run);
  std::erase_if(steps, [&](std::int64_t step) { return !is_checkpoint(checkpoint_folder(run, step)); });
  return steps;
}

Checkpoint::Checkpoint(const std::string& folder)
    : Checkpoint(folder, read_manifest(storage::join(folder, kManifestName))) {}

Checkpoint::Checkpoint(std::string folder, Manifest manifest)
    : folder_(std::move(folder)), manifest_(std::move(manifest)) {}

Checkpoint Checkpoint::open(const std::string& location, const std::function<void(const Checkpoint&)>& check) {
  const auto checked = [&](const std::string& folder) {
    Checkpoint checkpoint(folder);
    if (check) {
      check(checkpoint);
    } else {
      for (const StoredFile& file : checkpoint.manifest_.files) checkpoint.verify(file);
    }
    return checkpoint;
  };
  if (is_checkpoint(location)) return checked(location);
  // A run that goes on removes old checkpoints, but only once it has a newer one.
  for (std::vector<std::int64_t> tried;;) {
    const auto steps = published_steps(location);
    const auto next = std::ranges::find_if(steps, [&](auto step) { return std::ranges::count(tried, step) == 0; });
    if (next == steps.end()) {
      refuse("{}: holds no {}", storage::public_name(location),
             tried.empty() ? "checkpoint. A run saves its first after 10 minutes, or as --checkpoint-every says"
                           : "intact checkpoint");
    }
    const std::string folder = checkpoint_folder(location, tried.emplace_back(*next));
    try {
      return checked(folder);
    } catch (const LaterFormat&) {
      throw;
    } catch (const InputError& error) {
      if (is_checkpoint(folder)) warn(fmt::format("{}; this checkpoint is not used", error.what()));
    }
  }
}

std::string Checkpoint::location_of(const StoredFile& file) const { return storage::join(folder_, file.name); }

void Checkpoint::verify(const StoredFile& file) const {
  const std::string name = storage::public_name(location_of(file));
  const InputFile input(location_of(file));
  if (input.size() != file.bytes) refuse("{}: is damaged: it has {} bytes of {}", name, input.size(), file.bytes);
  Checksum checksum;
  std::vector<char> block;
  for (std::int64_t done = 0; done < file.bytes; done += std::ssize(block)) {
    block.resize(std::min<std::size_t>(kBlockBytes, file.bytes - done));
    input.read(0, done, std::span(block));
    checksum.add(bytes_of(block));
  }
  if (checksum.digits() != file.checksum) refuse("{}: is damaged: its checksum does not match", name);
}

void Checkpoint::read_as_worker(int index, int workers) {
  if (workers == std::ssize(manifest_.position.next_batches)) worker_ = index;
}

void Checkpoint::refuse_item(const std::string& name, std::string_view fault) const {
  refuse("{}: '{}' {}", storage::public_name(folder_), name, fault);
}

bool Checkpoint::has(const std::string& name) const {
  return std::ranges::any_of(manifest_.files, [&](const StoredFile& file) {
    return std::ranges::count(file.items, name, &StoredItem::name) > 0;
  });
}

std::vector<Checkpoint::Holding> Checkpoint::holdings_of(const std::string& name) const {
  std::vector<Holding> holdings;
  for (const StoredFile& file : manifest_.files) {
    for (const StoredItem& item : file.items) {
      if (item.name == name) holdings.push_back({&file, &item});
    }
  }
  if (holdings.empty()) refuse_item(name, "is not in this checkpoint");
  return holdings;
}

std::int64_t Checkpoint::size(const std::string& name) const {
  std::int64_t rows = 0;
  for (const auto& [file, item] : holdings_of(name)) {
    if (item->kind != StoredItem::Kind::table) return item->size;
    rows += item->size;
  }
  return rows;
}

RowType Checkpoint::row_type(const std::string& name) const { return holdings_of(name).front().item->row; }

void Checkpoint::read(const std::string& name, std::int64_t first, std::span<float> into) const {
  if (into.empty()) return;
  const auto holdings = holdings_of(name);
  const Range wanted{first, first + std::ssize(into)};
  const StoredItem& any = *holdings.front().item;
  if (any.kind == StoredItem::Kind::table) refuse_item(name, "is a sparse table, but the model needs an array");
  if (wanted.end > any.size) refuse_item(name, fmt::format("has {} values, and the model has more", any.size));
  any.kind == StoredItem::Kind::copy ? read_mean(holdings, wanted, into) : read_pieces(holdings, wanted, into);
}

void Checkpoint::read_pieces(const std::vector<Holding>& holdings, Range wanted, std::span<float> into) const {
  std::int64_t found = 0;
  for (const auto& [file, item] : holdings) {
    std::optional<InputFile> input;
    std::int64_t before = 0;
    for (const Range range : item->ranges) {
      if (const Range common = overlap(range, wanted); !common.empty()) {
        if (!input) input.emplace(location_of(*file));
        input->read(item->offset, before + common.begin - range.begin,
                    into.subspan(common.begin - wanted.begin, common.size()));
        found += common.size();
      }
      before += range.size();
    }
  }
  if (found != wanted.size()) refuse_item(holdings.front().item->name, "is not covered exactly once by its pieces");
}

void Checkpoint::read_mean(const std::vector<Holding>& copies, Range wanted, std::span<float> into) const {
  double total_weight = 0;
  for (const Holding& copy : copies) total_weight += copy.item->weight;
  if (!(total_weight > 0)) refuse_item(copies.front().item->name, "has no copy that counts");
  std::vector<double> sums(into.size());
  for (const auto& [file, item] : copies) {
    InputFile(location_of(*file)).read(item->offset, wanted.begin, into);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += into[i] * item->weight;
  }
  std::ranges::transform(sums, into.begin(), [&](double sum) { return static_cast<float>(sum / total_weight); });
}

void Checkpoint::read_own(const std::string& name, std::span<float> into) const {
  if (into.empty()) return;
  if (size(name) != std::ssize(into)) {
    refuse_item(name, fmt::format("has {} values, but the model has {}", size(name), into.size()));
  }
  for (const auto& [file, item] : holdings_of(name)) {
    if (item->kind != StoredItem::Kind::copy || !worker_ || file->worker != worker_) continue;
    InputFile(location_of(*file)).read(item->offset, 0, into);
    return;
  }
  read(name, 0, into);
}

void Checkpoint::read_rows(const std::string& name, RowType type, const RowVisitor& visit) const {
  const auto block_rows = static_cast<std::int64_t>(std::max<std::size_t>(kBlockBytes / type.bytes(), 1));
  std::vector<std::uint64_t> keys;
  std::vector<std::byte> rows;
  for (const auto& [file, item] : holdings_of(name)) {
    if (item->kind != StoredItem::Kind::table || item->row != type) {
      refuse_item(name, fmt::format("is not a table of {} {} a row", type.width, type.doubles ? "doubles" : "floats"));
    }
    const InputFile input(location_of(*file));
    for (std::int64_t first = 0; first < item->size; first += block_rows) {
      keys.resize(std::min(block_rows, item->size - first));
      rows.resize(keys.size() * type.bytes());
      input.read(item->keys_offset, first, std::span(keys));
      input.read(item->offset, first * static_cast<std::int64_t>(type.bytes()), std::span(rows));
      visit(keys, rows);
    }
  }
}

}  // namespace windlass
