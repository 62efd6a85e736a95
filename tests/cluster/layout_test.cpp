#include "cluster/layout.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <future>

#include "cluster/failure.hpp"
#include "cluster/watchdog.hpp"
#include "ps/routes.hpp"
#include "ps/table_settings.hpp"
#include "sync/exchange.hpp"
#include "windlass/error.hpp"

namespace windlass {
namespace {

JobLayout layout_of(std::vector<RankInfo> ranks, int servers) {
  for (int rank = 0; rank < std::ssize(ranks); ++rank) ranks[rank].rank = rank;
  JobLayout layout{std::move(ranks)};
  layout.assign_roles(servers);
  return layout;
}

/// Whether the ranges, in some order, lie end to end over [0, total).
bool tile(std::vector<Range> ranges, std::int64_t total) {
  std::ranges::sort(ranges, {}, [](Range range) { return std::pair(range.begin, range.end); });
  std::int64_t reached = 0;
  return std::ranges::all_of(ranges, [&](Range range) { return range.begin == std::exchange(reached, range.end); }) &&
         reached == total;
}

TEST(Layout, WorkersShareCoresAndServersTakeNoneOfThem) {
  const std::vector<int> six{0, 1, 2, 3, 4, 5};
  const auto layout = layout_of({{.cores = six}, {.cores = six}, {.cores = six}, {.host_index = 1, .cores = six}}, 1);
  EXPECT_EQ(layout.default_threads(0), 2);
  EXPECT_EQ(layout.default_threads(1), 3);
  EXPECT_EQ(layout.default_threads(3), 6);
  EXPECT_FALSE(layout.crowded(1));
}

TEST(Layout, ThreadsFollowTheBinding) {
  const auto layout = layout_of({{.cores = {0, 1}}, {.cores = {2}}, {.cores = {2}}}, 0);
  EXPECT_EQ(layout.default_threads(0), 2);
  EXPECT_EQ(layout.default_threads(1), 1);
  EXPECT_TRUE(layout.crowded(1));
}

TEST(Layout, NeedsAWorker) {
  EXPECT_THROW(layout_of({{}, {}}, 2), InputError);
  EXPECT_THROW(layout_of({{}, {}}, -1), InputError);
  EXPECT_EQ(to_string(layout_of({{}, {.host = "n7"}}, 1).ranks[1]), "rank 1 (worker 0 on n7)");
}

TEST(SyncMode, FollowsTheServers) {
  EXPECT_EQ(choose_sync_mode({}, 0), SyncMode::allreduce);
  EXPECT_EQ(choose_sync_mode({}, 2), SyncMode::bsp);
  EXPECT_EQ(choose_sync_mode(SyncMode::bsp, 1), SyncMode::bsp);
  EXPECT_THROW(choose_sync_mode(SyncMode::bsp, 0), InputError);
  EXPECT_THROW(choose_sync_mode(SyncMode::allreduce, 1), InputError);
}

RC_GTEST_PROP(Striping, IsCompleteDisjointAndBalanced, ()) {
  const auto weights = *rc::gen::element(1, 1000, 1000000) * *rc::gen::inRange<std::int64_t>(0, 3000) / 100;
  const int owners = *rc::gen::inRange(1, 70);
  const auto buckets = stripe(weights, owners, std::max<std::int64_t>(1, weights / *rc::gen::inRange(1, 500)));
  std::vector<Range> pieces;
  std::vector<std::int64_t> totals(owners);
  auto end = weights;
  for (const auto& bucket : buckets) {
    RC_ASSERT(bucket.range.end == std::exchange(end, bucket.range.begin));
    for (int owner = 0; owner < owners; ++owner) {
      const Range piece = pieces.emplace_back(bucket.pieces.at(owner));
      RC_ASSERT(overlap(piece, bucket.range).size() == piece.size());
      totals[owner] += piece.size();
    }
  }
  RC_ASSERT(!buckets.empty() && tile(pieces, weights));
  RC_ASSERT(std::ranges::max(totals) - std::ranges::min(totals) < 32);
}

RC_GTEST_PROP(Routes, CarryEachPieceOnceToEachOtherHostThroughSlotsOfItsOwn, ()) {
  std::vector<RankInfo> ranks(1);
  for (int more = *rc::gen::inRange(0, 12), hosts = 1; more > 0; --more) {
    ranks.push_back({.host_index = *rc::gen::inRange(0, hosts + 1)});
    hosts = std::max(hosts, ranks.back().host_index + 1);
  }
  const auto layout = layout_of(ranks, *rc::gen::inRange(0, static_cast<int>(ranks.size())));
  const auto weights = *rc::gen::inRange<std::int64_t>(0, 5000);
  const auto buckets = stripe(weights, layout.count(owning_role(layout)), 64);

  std::vector<std::vector<Range>> reaching_host(layout.host_count());
  std::vector<Range> as_owners_see_it;
  std::vector<Range> as_relays_see_it;
  for (const auto& rank : layout.ranks) {
    SlotAllocator allocator(layout);
    const auto routes = plan_routes(layout, rank.rank, buckets, {}, allocator);
    std::vector<Range> slots;
    const auto note = [&](const Link& link, const Slot& own, std::vector<Range>& links) {
      RC_ASSERT(own.rank == rank.rank);
      slots.push_back({own.offset, own.end()});
      links.push_back({link.gradients.offset * 16 + link.gradients.rank, link.weights.offset * 16 + link.weights.rank});
    };
    for (std::size_t bucket = 0; bucket < routes.owned.size(); ++bucket) {
      reaching_host[rank.host_index].push_back(buckets[bucket].pieces[rank.index]);
      for (const auto& link : routes.owned[bucket]) note(link, link.gradients, as_owners_see_it);
    }
    for (const auto& relay : routes.relayed) {
      reaching_host[rank.host_index].push_back(relay.range);
      note(relay.link, relay.link.weights, as_relays_see_it);
      slots.push_back({relay.link.vacancy.offset, relay.link.vacancy.end()});
      if (relay.staging) slots.push_back({relay.staging->offset, relay.staging->end()});
    }
    RC_ASSERT(tile(slots, allocator.floats(rank.rank)));
  }
  RC_ASSERT(std::ranges::is_permutation(as_owners_see_it, as_relays_see_it));
  for (const auto& rank : layout.ranks) {
    if (rank.role == Role::worker) RC_ASSERT(tile(reaching_host[rank.host_index], weights));
  }
}

struct Load {
  std::int64_t messages = 0;  // that the rank sends in a step
  std::int64_t floats_sent = 0;
  std::int64_t mailbox_floats = 0;
};

/// Of rank 0, with one rank on each host.
Load load_of(int ranks, int servers, std::int64_t weights) {
  std::vector<RankInfo> hosts(ranks);
  for (int rank = 0; rank < ranks; ++rank) hosts[rank].host_index = rank;
  const auto layout = layout_of(hosts, servers);
  const TableSettings settings;
  const auto buckets = stripe(weights, layout.count(owning_role(layout)), settings.smallest_bucket,
                              largest_bucket(layout, settings.wire));
  SlotAllocator slots(layout);
  const auto routes = plan_routes(layout, 0, buckets, settings.wire, slots);
  Load load{.mailbox_floats = slots.floats(0)};
  for (const auto& links : routes.owned) {
    for (const Link& link : links) {
      load.messages += link.has_next_turn() ? 2 : 1;
      load.floats_sent += link.weights.size;
    }
  }
  for (const Relay& relay : routes.relayed) {
    ++load.messages;
    load.floats_sent += relay.link.gradients.size;
  }
  return load;
}

constexpr std::int64_t kResNet50Weights = 25'557'032;

// A reduce-scatter and an all-gather need 2 (n - 1) / n times the model from each rank, and a message to each other.
TEST(Routes, AllreduceSendsNoMoreThanItMustFromTwoToSixtyFourHosts) {
  for (const int ranks : {2, 4, 8, 16, 32, 64}) {
    const Load load = load_of(ranks, 0, kResNet50Weights);
    const double needed = 2.0 * kResNet50Weights * (ranks - 1) / ranks;
    EXPECT_NEAR(load.floats_sent, needed, needed / 1000) << ranks;
    EXPECT_LE(load.mailbox_floats, 1.001 * needed) << ranks;
    EXPECT_LE(load.messages, (ranks - 1) * load_of(2, 0, kResNet50Weights).messages) << ranks;
  }
}

TEST(Routes, AServersInboxIsBoundedHoweverManyWorkersThereAre) {
  for (const int ranks : {2, 4, 8, 16, 32, 64, 256}) {
    EXPECT_LE(load_of(ranks, 1, kResNet50Weights).mailbox_floats, 1.001 * WireSettings{}.inbox_floats) << ranks;
  }
}

TEST(Failures, ShowNoQueryOfAUrl) {
  for (const auto& [thrown, shown] : std::vector<std::pair<std::string, std::string>>{
           {"https://h/a b.txt?sig=x:y&n=1:41:7: bad", "https://h/a b.txt:41:7: bad"},
           {"https://h/a?n=12: bad", "https://h/a: bad"},
           {R"(https://h/a?1, "https://h/b?2" and https://h/c?3)", R"(https://h/a, "https://h/b" and https://h/c)"},
           {R"(https://h/list: "a?b" is absent)", R"(https://h/list: "a?b" is absent)"},
           {"data/part?.h5: absent", "data/part?.h5: absent"}}) {
    EXPECT_EQ(failure_of([message = thrown] { throw InputError(message); })->message, shown);
  }
}

TEST(Watchdog, NamesTheCallThatBlocks) {
  std::promise<std::string> alarm;
  std::once_flag first;
  Watchdog watchdog(Seconds(0.15), [&](const char* what, int peer, Seconds) {
    std::call_once(first, [&] { alarm.set_value(what + std::to_string(peer)); });
  });
  {
    const Watchdog::Watch brief(watchdog, "brief", 1);
  }
  std::this_thread::sleep_for(Seconds(0.5));
  const Watchdog::Watch stuck(watchdog, "flush to ", 7);
  EXPECT_EQ(alarm.get_future().get(), "flush to 7");
}

}  // namespace
}  // namespace windlass
