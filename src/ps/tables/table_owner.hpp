#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "ps/tables/table_shard.hpp"

namespace windlass {

/// A rank's shards of all tables, the workers' clocks, and the requests that wait for those.
class TableOwner {
 public:
  using Replier = std::function<void(int worker, Message)>;

  TableOwner(int owner, int owners, int workers, std::function<void()> show_progress);

  void hear(int worker, Message request) { workers_[worker].requests.push_back(std::move(request)); }

  /// Carries out the requests that the clocks allow, and returns whether there were any.
  bool serve(const Replier& reply);

  bool all_left() const { return slowest_clock_ == kLeft; }
  void hold_changes(bool hold) { holding_ = hold; }

  WholeShard whole_shard(std::uint64_t table, std::string_view arguments = {});

 private:
  static constexpr std::int64_t kLeft = std::numeric_limits<std::int64_t>::max();

  struct Worker {
    std::deque<Message> requests;
    std::int64_t clock = 0;
  };

  struct Held {
    TableShape shape;
    std::optional<TableShard> shard;  // none if there was no memory for it
    int drops = 0;
    int pagers = 0;  // workers that are between their first page and their last
  };

  bool may_run(int worker, const Request& request) const;
  bool has_turn(int worker) const;
  Message run(int worker, const Message& message);
  void create(const Message& message);
  Message next_page(const Request& request);
  TableShard& shard(std::uint64_t table);

  int owner_;
  int owners_;
  std::function<void()> show_progress_;
  std::vector<Worker> workers_;
  std::int64_t slowest_clock_ = 0;
  bool holding_ = false;
  std::map<std::uint64_t, Held> tables_;
};

}  // namespace windlass
