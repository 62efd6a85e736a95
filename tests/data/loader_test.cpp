#include "data/loader.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/fail.hpp"
#include "data/writers.hpp"
#include "forked_host.hpp"
#include "helpers.hpp"

namespace windlass::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

/// Which samples of Synthetic f32 data a batch holds, told by their values.
Numbers delivered(const Batch& batch) {
  Numbers samples;
  const auto data = batch.floats(0);
  for (std::int64_t i = 0; i < batch.size(); ++i) {
    const auto row = data.subspan(i * data.size() / batch.size(), data.size() / batch.size());
    samples.push_back(std::lround(row.front()));
    expect(samples.back() == batch.samples()[i] && row.back() == row.front() + row.size() - 1, "wrong values");
  }
  return samples;
}

Numbers run(const Dataset& data, const Schedule& schedule, std::int64_t first_step, std::int64_t end_step) {
  Loader loader(data, schedule, first_step);
  Numbers samples;
  for (auto step = first_step; step < end_step; ++step)
    std::ranges::copy(delivered(loader.next()), back_inserter(samples));
  return samples;
}

TEST(Loader, GivesPositionsSamplesAndValuesAcrossAnEpochEnd) {
  const Synthetic data(5, {2});
  Loader loader(data, Schedule::training(data, Sharding::round_robin, 0, 4, {0, 2}), 1);
  const auto& batch = loader.next();
  EXPECT_THAT(batch.positions(), ElementsAre(4, 6));
  EXPECT_THAT(batch.samples(), ElementsAre(4, 1));
  EXPECT_THAT(batch.floats(0), ElementsAre(4, 5, 1, 2));
  EXPECT_THAT(batch.floats(1), ElementsAre(8, 2));
}

TEST(Loader, StartingAtAStepContinuesTheStream) {
  const Synthetic data(50);
  const auto schedule = Schedule::training(data, Sharding::shuffle, 3, 8);
  auto resumed = run(data, schedule, 0, 7);
  std::ranges::copy(run(data, schedule, 7, 20), back_inserter(resumed));
  EXPECT_EQ(resumed, run(data, schedule, 0, 20));
}

TEST(Loader, ReusesAFewBuffers) {
  const Synthetic data(50);
  Loader loader(data, Schedule::training(data, Sharding::shuffle, 3, 8));
  std::set<const void*> buffers;
  for (int step = 0; step < 50; ++step) buffers.insert(loader.next().field(0).data());
  EXPECT_THAT(buffers, SizeIs(3));
}

TEST(Loader, ThreeWorkersNeverRunOutOfTwoSamples) {
  const Synthetic data(2);
  for (const auto sharding : {Sharding::shuffle, Sharding::round_robin}) {
    for (int index = 0; index < 3; ++index) {
      EXPECT_THAT(run(data, Schedule::training(data, sharding, 0, 12, {index, 3}), 0, 10), SizeIs(40));
      EXPECT_THAT(run(data, Schedule::training(data, sharding, 0, 2, {index, 3}), 0, 10), SizeIs(index < 2 ? 10 : 0));
    }
  }
}

TEST(Loader, EvaluationCountsEachOf101SamplesOnceOnOneToFourWorkers) {
  const Synthetic data(101);
  for (int workers = 1; workers <= 4; ++workers) {
    Numbers samples;
    for (int index = 0; index < workers; ++index) {
      const auto schedule = Schedule::evaluation(data, 16, {index, workers});
      std::ranges::copy(run(data, schedule, 0, schedule.steps()), back_inserter(samples));
    }
    EXPECT_EQ(sorted(samples), count_to(101));
  }
}

TEST(Loader, ThrowsAReadersErrorAtTheStepThatNeedsTheSample) {
  Synthetic data(100);
  data.broken_sample = 25;
  Loader loader(data, Schedule::evaluation(data, 10));
  EXPECT_EQ(loader.next().samples().front(), 0);
  EXPECT_EQ(loader.next().samples().front(), 10);
  EXPECT_EQ(refusal([&] { loader.next(); }), "synthetic 25 is broken");
  EXPECT_EQ(refusal([&] { loader.next(); }), "synthetic 25 is broken");
}

/// Data that is sorted by label, in compressed chunks, read by the workers of one host in step.
class SortedChunks : public ::testing::Test {
 protected:
  static constexpr std::int64_t kChunks = 1300;
  static constexpr std::int64_t kChunkRows = 32;
  static constexpr std::int64_t kSamples = kChunks * kChunkRows;
  static constexpr std::int64_t kBatch = 100;
  static constexpr std::int64_t kTenthOfData = kSamples * 17 * sizeof(float) / 10;

  struct Outcome {
    Numbers samples;  // in stream order
    double reads_per_chunk_and_epoch = 0;
  };

  /// Several files do not end on chunk boundaries, so blocks straddle chunks.
  static Outcome read(int workers, std::int64_t cache_bytes, std::int64_t epochs, int files = 1) {
    const ScratchFolder folder;
    const std::string file = folder / "sorted.h5";
    const auto rows = files == 1 ? kSamples : kSamples + kBatch;
    write_hdf5(Synthetic(rows, {16}), file, {.chunk_rows = kChunkRows, .gzip_level = 1});
    const auto steps = epochs * files * rows / kBatch;
    auto results = on_forked_host(workers, [&](HostGroup& host, WorkerPlace worker) {
      const auto data = open_dataset({std::vector(files, file), {"data", "label"}}, host, {cache_bytes});
      Loader loader(*data, Schedule::training(*data, Sharding::shuffle, 1, kBatch, worker));
      Numbers samples;
      for (std::int64_t step = 0; step < steps; ++step) {
        const auto& batch = loader.next();
        for (std::int64_t i = 0; i < batch.size(); ++i) {
          samples.push_back(batch.samples()[i]);
          expect(std::lround(batch.floats(0)[i * 16 + 15]) == samples.back() % rows + 15, "wrong values");
        }
        host.once([] {});  // as the exchange of gradients would
      }
      samples.push_back(data->chunks_read());
      return samples;
    });
    Outcome outcome;
    for (std::int64_t step = 0; step < steps; ++step) {
      for (const auto& result : results) {
        const auto share = (std::ssize(result) - 1) / steps;
        std::ranges::copy(std::span(result).subspan(step * share, share), back_inserter(outcome.samples));
      }
    }
    for (const auto& result : results) {
      outcome.reads_per_chunk_and_epoch += static_cast<double>(result.back()) / (kChunks * files * epochs);
    }
    return outcome;
  }
};

TEST_F(SortedChunks, TenTimesTheCacheMixAsWellAsAFullShuffle) {
  const auto outcome = read(1, kTenthOfData, 1);
  EXPECT_EQ(sorted(outcome.samples), count_to(kSamples));
  double chi_squared = 0;
  for (std::int64_t first = 0; first < kSamples; first += kBatch) {
    std::vector<int> counts(10);
    for (const auto sample : std::span(outcome.samples).subspan(first, kBatch)) ++counts[sample * 10 / kSamples];
    for (const int count : counts) chi_squared += (count - 10.0) * (count - 10.0) / 10 * kBatch / kSamples;
  }
  EXPECT_LT(chi_squared, 11);  // a batch's mean is 9 for independent draws, and 900 in file order
  EXPECT_NEAR(outcome.reads_per_chunk_and_epoch, 1, 0.15);
}

TEST_F(SortedChunks, WorkersOfAHostDecompressAChunkOnceBetweenThem) {
  const auto together = read(4, kTenthOfData, 3);
  EXPECT_NEAR(together.reads_per_chunk_and_epoch, 1, 0.15);
  EXPECT_EQ(together.samples, read(1, ReaderOptions().cache_bytes, 3).samples);
}

TEST_F(SortedChunks, ChunksOfSeveralFilesAreDecompressedAtMostTwice) {
  EXPECT_LT(read(3, 3 * kTenthOfData, 1, 3).reads_per_chunk_and_epoch, 1.8);
}

TEST_F(SortedChunks, DataThatFitsIsDecompressedOnlyOnce) {
  EXPECT_DOUBLE_EQ(read(2, ReaderOptions().cache_bytes, 2).reads_per_chunk_and_epoch, 0.5);
}

TEST_F(SortedChunks, WorkersThatFightOverATinyCacheStillGetTheRightSamples) {
  const auto outcome = read(4, kTenthOfData / 50, 1);
  EXPECT_EQ(sorted(outcome.samples), count_to(kSamples));
  EXPECT_GT(outcome.reads_per_chunk_and_epoch, 10);
}

}  // namespace
}  // namespace windlass::testing
