#include "data/lmdb_file.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/fail.hpp"
#include "storage/storage.hpp"

namespace windlass {
namespace {

// Version 1 of LMDB's file format, as 64-bit little-endian machines write it. Pages 0 and 1 each hold a Meta.

struct PageHeader {
  std::uint64_t number;
  std::uint16_t unused;
  std::uint16_t flags;
  std::uint16_t offsets_end;  // the header is followed by each node's 16-bit offset in the page
  std::uint16_t nodes_begin;
};

struct Tree {
  std::uint32_t page_bytes;  // in the tree of free pages only
  std::uint16_t flags;
  std::uint16_t depth;
  std::array<std::uint64_t, 3> page_counts;
  std::uint64_t records;
  std::uint64_t root;
};

struct Meta {
  std::uint32_t magic;
  std::uint32_t version;
  std::uint64_t map_address;
  std::uint64_t map_bytes;
  Tree free_pages;
  Tree main;
  std::uint64_t last_page;
  std::uint64_t transaction;
};

/// Followed by the key and, in a leaf, by the value or the number of the page where it starts.
struct Node {
  std::uint32_t value_bytes;  // in a branch, this and `flags` form the child's page number
  std::uint16_t flags;
  std::uint16_t key_bytes;
};

constexpr std::string_view kMagic = "\xde\xc0\xef\xbe";
constexpr std::uint16_t kBranchPage = 1;
constexpr std::uint16_t kLeafPage = 2;
constexpr std::uint16_t kPageKinds = 0x6f;
constexpr std::uint16_t kValueElsewhere = 1;
constexpr unsigned kMaxDepth = 32;

}  // namespace

bool LmdbFile::has_signature(std::string_view bytes) {
  return bytes.size() > sizeof(PageHeader) && bytes.substr(sizeof(PageHeader)).starts_with(kMagic);
}

void LmdbFile::require(bool sound, const char* otherwise) const {
  if (!sound) refuse("{}: the LMDB is truncated or damaged: {}", path_, otherwise);
}

std::string_view LmdbFile::bytes_at(std::uint64_t offset, std::uint64_t count) const {
  const auto bytes = file_.bytes();
  require(offset <= bytes.size() && count <= bytes.size() - offset, "it refers to bytes past its end");
  return bytes.substr(offset, count);
}

template <typename T>
T LmdbFile::load(std::uint64_t offset) const {
  T value{};
  const auto bytes = bytes_at(offset, sizeof value);
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

std::uint64_t LmdbFile::start_of(std::uint64_t page) const {
  require(page < file_.bytes().size() / page_bytes_, "it refers to a page past its end");
  return page * page_bytes_;
}

LmdbFile::LmdbFile(std::string path)
    : path_(std::move(path)), file_(storage::is_folder(path_) ? storage::join(path_, "data.mdb") : path_) {
  require(has_signature(file_.bytes()), "it does not start as an LMDB does");
  const auto first = load<Meta>(sizeof(PageHeader));
  if (first.version != 1) refuse("{}: has version {} of LMDB's file format; only 1 is supported", path_, first.version);
  page_bytes_ = first.free_pages.page_bytes;
  require(std::has_single_bit(page_bytes_) && page_bytes_ >= 256, "its page size is impossible");
  const auto second = load<Meta>(start_of(1) + sizeof(PageHeader));
  require(second.magic == first.magic, "its second header is missing");

  const auto& tree = second.transaction > first.transaction ? second.main : first.main;
  require(tree.depth <= kMaxDepth, "its tree is impossibly deep");
  require(tree.records <= file_.bytes().size() / sizeof(Node), "it is too short for its records");
  require((tree.records == 0) == (tree.depth == 0), "its header miscounts its records");
  root_ = tree.root;
  depth_ = tree.depth;
  size_ = static_cast<std::int64_t>(tree.records);
}

void LmdbFile::index(std::span<std::uint64_t> places) const {
  if (size_ > 0) index_page(root_, 1, places);
  require(places.empty(), "it holds fewer records than its header says");
}

void LmdbFile::index_page(std::uint64_t page, unsigned depth, std::span<std::uint64_t>& unfilled) const {
  const auto start = start_of(page);
  const auto header = load<PageHeader>(start);
  const bool leaf = depth == depth_;
  require(header.number == page && (header.flags & kPageKinds) == (leaf ? kLeafPage : kBranchPage) &&
              header.offsets_end > sizeof header && header.offsets_end <= header.nodes_begin,
          "a page's header is wrong");
  for (auto at = sizeof header; at < header.offsets_end; at += sizeof(std::uint16_t)) {
    const auto offset = load<std::uint16_t>(start + at);
    require(offset >= header.nodes_begin && offset < page_bytes_, "a record lies outside its page");
    const auto node = load<Node>(start + offset);
    if (!leaf) {
      index_page(node.value_bytes | (std::uint64_t{node.flags} << 32U), depth + 1, unfilled);
      continue;
    }
    if (node.flags > kValueElsewhere) refuse("{}: holds named databases or repeated keys, not Caffe's records", path_);
    require(!unfilled.empty(), "it holds more records than its header says");
    unfilled.front() = start + offset;
    unfilled = unfilled.subspan(1);
  }
}

LmdbFile::Record LmdbFile::record_at(std::uint64_t place) const {
  const auto node = load<Node>(place);
  auto value_start = place + sizeof node + node.key_bytes;
  if (node.flags == kValueElsewhere) value_start = start_of(load<std::uint64_t>(value_start)) + sizeof(PageHeader);
  return {bytes_at(place + sizeof node, node.key_bytes), bytes_at(value_start, node.value_bytes)};
}

}  // namespace windlass
