#include "convert.hpp"

#include <fmt/base.h>

#include <CLI/CLI.hpp>
#include <limits>
#include <memory>

#include "data/convert.hpp"

namespace windlass {

void add_convert_command(CLI::App& app) {
  const auto job = std::make_shared<Conversion>();
  const CLI::Range positive(std::int64_t{1}, std::numeric_limits<std::int64_t>::max(), "POSITIVE");
  auto* command = app.add_subcommand("convert", "Write IDX, CIFAR, LMDB or HDF5 data as LMDB or HDF5");
  command->add_option("input", job->inputs, "IDX images, CIFAR .bin files, or LMDB or HDF5 paths, globs or lists")
      ->required();
  command->add_option("--labels", job->labels, "The IDX file of labels that goes with IDX images");
  command->add_option("--out", job->out, "A new HDF5 file, if it ends in .h5 or .hdf5, or else a new LMDB folder")
      ->required();
  command->add_option("--limit", job->limit, "Take only the first N samples")->check(positive);
  command->add_option("--chunk-rows", job->layout.chunk_rows, "HDF5: samples in a chunk")->check(positive);
  command->add_option("--gzip", job->layout.gzip_level, "HDF5: compress at this level")->check(CLI::Range(0, 9));
  command->callback([job] {
    const auto samples = convert(*job);
    fmt::print("Wrote {} samples to {}\n", samples, job->out);
  });
}

}  // namespace windlass
