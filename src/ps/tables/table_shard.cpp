#include "ps/tables/table_shard.hpp"

#include <algorithm>

namespace windlass {
namespace {

using detail::Visit;

constexpr std::size_t kBlockBytes = std::size_t{256} << 10U;

}  // namespace

TableShard::TableShard(const TableShape& shape, std::uint64_t number, int owner, int owners)
    : shape_(shape),
      rows_(shape.sparse() ? make_sparse_store(shape, number)
                           : make_dense_store(shape, RowPlacement(shape, owners).rows_of(owner))),
      made_up_(!shape.sparse() ? 0 : shape.row_bytes() * (shape.random_range == 0 ? 1 : block_rows())) {}

std::size_t TableShard::block_rows() const {
  return std::clamp<std::size_t>(kBlockBytes / shape_.row_bytes(), 1, kBlockRows);
}

void TableShard::locate(std::span<const std::uint64_t> keys, bool storing, void** rows) {
  if (storing) {
    rows_->insert(keys, rows);
    return;
  }
  rows_->find(keys, rows);
  std::byte* const made_up = made_up_.as().data();
  if (shape_.random_range == 0) {
    // Every address is written, since a branch would often be mispredicted.
    for (void*& row : std::span(rows, keys.size())) row = std::array<void*, 2>{made_up, row}[row != nullptr ? 1 : 0];
    return;
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (rows[i] == nullptr) randomize_row(shape_, keys[i], rows[i] = made_up + i * shape_.row_bytes());
  }
}

void TableShard::run_on_rows(const Message& request, std::span<std::byte> outputs) {
  const Request& head = *part_of<Request>(request);
  const detail::Kernel kernel = kernel_numbered(head.function);
  const std::size_t input_stride = head.input_bytes / head.rows;
  const std::size_t output_stride = head.output_bytes / head.rows;
  const bool by_key = head.kind == MessageKind::on_keys;
  const auto keys =
      by_key ? std::span(part_of<const std::uint64_t>(request, head.keys_at()), head.rows) : std::span(&head.first, 1);
  std::array<void*, kBlockRows> rows;
  detail::RowBlock block{.run = by_key ? 1 : head.rows,
                         .rows = rows.data(),
                         .width = static_cast<std::size_t>(shape_.width),
                         .input_width = input_stride / shape_.value_bytes,
                         .output_width = output_stride / shape_.value_bytes,
                         .arguments = part_of<std::byte>(request, sizeof(Request))};
  for (std::size_t done = 0; done < keys.size(); done += block.entries) {
    block.entries = std::min(block_rows(), keys.size() - done);
    block.keys = &keys[done];
    block.inputs = part_of<std::byte>(request, head.inputs_at() + done * input_stride);
    block.outputs = outputs.data() + done * output_stride;
    locate(keys.subspan(done, block.entries), head.changes, rows.data());
    kernel(block);
  }
}

void TableShard::run_on_stored(const Message& request, TableShard* other, std::span<std::byte> result) {
  const Request& head = *part_of<Request>(request);
  const detail::Kernel kernel = kernel_numbered(head.function);
  const std::size_t most = other == nullptr ? block_rows() : std::min(block_rows(), other->block_rows());
  StoredRows leading;
  std::array<void*, kBlockRows> following;
  const auto visit = [&](TableShard& leader, TableShard* follower, bool storing, const auto& work) {
    for (std::uint64_t cursor = 0; leader.rows_->next(cursor, most, leading), leading.entries > 0;) {
      if (follower != nullptr) follower->locate({leading.keys.data(), leading.entries}, storing, following.data());
      work();
    }
  };

  const bool others_lead = head.visit == Visit::others || head.visit == Visit::others_then_reset;
  const auto run = [&] {
    kernel({.entries = leading.entries,
            .run = leading.run,
            .keys = leading.keys.data(),
            .rows = others_lead ? following.data() : leading.rows.data(),
            .width = static_cast<std::size_t>(shape_.width),
            .others = others_lead ? leading.rows.data() : following.data(),
            .other_width = static_cast<std::size_t>(other == nullptr ? 0 : other->shape_.width),
            .outputs = result.data(),
            .arguments = part_of<std::byte>(request, sizeof(Request))});
  };
  if (other == nullptr || head.visit == Visit::own) {
    visit(*this, other, false, run);
  } else if (others_lead) {
    visit(*other, this, true, run);
    if (head.visit == Visit::others_then_reset) other->rows_->reset_for_reuse();
  } else {
    visit(*other, this, true, [] {});
    visit(*this, other, false, run);
  }
}

}  // namespace windlass
