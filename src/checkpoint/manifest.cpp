#include "checkpoint/manifest.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/fail.hpp"
#include "checkpoint/checksum.hpp"
#include "checkpoint/records.hpp"

namespace windlass {
namespace {

constexpr std::array<std::string_view, 3> kKinds{"pieces", "copy", "table"};
constexpr std::int64_t kMostValues = std::int64_t{1} << 56;
constexpr std::int64_t kMostRowWidth = std::int64_t{1} << 31;

std::int64_t count_at(const Json& json, const char* key, std::int64_t least = 0, std::int64_t most = kMostValues) {
  const auto count = json.at(key).get<std::int64_t>();
  if (count < least || count > most) throw std::range_error(fmt::format("{} is {}", key, count));
  return count;
}

Json json_of(const StoredItem& item) {
  Json json = {{"name", item.name},
               {"kind", kKinds.at(static_cast<std::size_t>(item.kind))},
               {"size", item.size},
               {"offset", item.offset}};
  for (const Range range : item.ranges) json["ranges"].push_back({range.begin, range.end});
  if (item.kind == StoredItem::Kind::copy) json["weight"] = item.weight;
  if (item.kind == StoredItem::Kind::table) {
    json.update({{"width", item.row.width}, {"doubles", item.row.doubles}, {"keys_offset", item.keys_offset}});
  }
  return json;
}

StoredItem item_of(const Json& json) {
  const auto* kind = std::ranges::find(kKinds, json.at("kind").get<std::string>());
  if (kind == kKinds.end()) throw std::range_error("an item is of no known kind");
  StoredItem item{.name = json.at("name"),
                  .kind = static_cast<StoredItem::Kind>(kind - kKinds.begin()),
                  .size = count_at(json, "size"),
                  .offset = count_at(json, "offset"),
                  .weight = json.value("weight", 0.0)};
  for (const Json& ends : json.value("ranges", Json::array())) {
    const Range range = item.ranges.emplace_back(ends.at(0), ends.at(1));
    if (range.begin < 0 || range.empty() || range.end > item.size) throw std::range_error("a range is out of bounds");
  }
  if (item.kind == StoredItem::Kind::table) {
    item.row = {count_at(json, "width", 1, kMostRowWidth), json.at("doubles")};
    item.keys_offset = count_at(json, "keys_offset");
  }
  return item;
}

Json json_of(const StoredFile& file) {
  Json json = {{"name", file.name}, {"bytes", file.bytes}, {"xxh3", file.checksum}};
  if (file.worker) json["worker"] = *file.worker;
  for (const StoredItem& item : file.items) json["items"].push_back(json_of(item));
  return json;
}

StoredFile file_of(const Json& json) {
  StoredFile file{.name = json.at("name"), .bytes = count_at(json, "bytes"), .checksum = json.at("xxh3")};
  if (file.name.find('/') != std::string::npos) throw std::range_error("a file lies outside the folder");
  if (json.contains("worker")) file.worker = json.at("worker").get<int>();
  for (const Json& item : json.value("items", Json::array())) file.items.push_back(item_of(item));
  return file;
}

RunPosition position_of(const Json& json) {
  RunPosition position{.step = count_at(json, "step"),
                       .samples = count_at(json, "samples", 0, std::int64_t{1} << 61),
                       .seconds = json.at("seconds"),
                       .global_batch = count_at(json, "global_batch", 1),
                       .asked_batch = count_at(json, "asked_batch", 0),
                       .micro_batch = count_at(json, "micro_batch", 1),
                       .sync_batchnorm = json.at("sync_batchnorm"),
                       .next_batches = json.at("next_batches").get<std::vector<std::int64_t>>()};
  if (std::ranges::any_of(position.next_batches, [](std::int64_t next) { return next < 0; })) {
    throw std::range_error("a worker's next batch is negative");
  }
  return position;
}

// The checksum comes last and covers all bytes before its key, so that checking it needs no parser.
constexpr std::string_view kSealKey = R"(,"xxh3":")";

std::string sealed(const Json& json) {
  std::string text = text_of(json, kOneLine);
  text.resize(text.rfind('}'));
  return fmt::format("{}{}{}\"}}\n", text, kSealKey, checksum_of(text));
}

bool is_sealed(std::string_view text) {
  const auto seal = text.rfind(kSealKey);
  return seal != std::string_view::npos &&
         text.substr(seal + kSealKey.size()).starts_with(checksum_of(text.substr(0, seal)));
}

/// A setting as the marker holds it, where bytes that are no UTF-8 are replaced.
std::string as_stored(const std::string& text) { return Json::parse(text_of(text, kOneLine)); }

}  // namespace

std::string to_text(const Manifest& manifest) {
  const RunPosition& at = manifest.position;
  Json json = {{"format", kCheckpointFormat},     {"step", at.step},
               {"samples", at.samples},           {"seconds", at.seconds},
               {"global_batch", at.global_batch}, {"asked_batch", at.asked_batch},
               {"micro_batch", at.micro_batch},   {"sync_batchnorm", at.sync_batchnorm},
               {"next_batches", at.next_batches}, {"definition", Json::array()},
               {"files", Json::array()}};
  for (const auto& [name, value] : manifest.definition) json["definition"].push_back(Json::array({name, value}));
  for (const StoredFile& file : manifest.files) json["files"].push_back(json_of(file));
  return sealed(json);
}

std::string to_text(const StoredFile& file) { return text_of(json_of(file), kOneLine); }

Manifest read_manifest(const std::string& location) {
  const std::string text = storage::read_file(location, kMaxRecordBytes);
  if (!is_sealed(text)) refuse("{}: is damaged: its checksum does not match", storage::public_name(location));
  return parse_record(location, text, [&](const Json& json) {
    if (const auto format = count_at(json, "format"); format != kCheckpointFormat) {
      throw LaterFormat(fmt::format("{}: has format {}, and this version of Windlass reads format {}",
                                    storage::public_name(location), format, kCheckpointFormat));
    }
    Manifest manifest{.position = position_of(json)};
    for (const Json& setting : json.at("definition")) manifest.definition.push_back({setting.at(0), setting.at(1)});
    for (const Json& file : json.at("files")) manifest.files.push_back(file_of(file));
    return manifest;
  });
}

StoredFile read_receipt(const std::string& location) { return read_record(location, file_of); }

std::vector<std::string> differences(const std::vector<Setting>& now, const std::vector<Setting>& saved) {
  std::multimap<std::string, std::string> unmatched;
  for (const auto& [name, value] : saved) unmatched.emplace(name, value);
  std::vector<std::string> lines;
  for (const auto& [name, value] : now) {
    const std::string key = as_stored(name);
    const auto found = unmatched.lower_bound(key);
    if (found == unmatched.end() || found->first != key) {
      lines.push_back(fmt::format("{}: {}, but the run has none", name, value));
      continue;
    }
    if (found->second != as_stored(value)) {
      lines.push_back(fmt::format("{}: {}, but the run has {}", name, value, found->second));
    }
    unmatched.erase(found);
  }
  for (const auto& [name, value] : unmatched) lines.push_back(fmt::format("{}: none, but the run has {}", name, value));
  return lines;
}

}  // namespace windlass
