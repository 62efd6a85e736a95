#include <omp.h>

#include <iostream>
#include <memory>

#include "commands.hpp"
#include "data/convert.hpp"
#include "shared_options.hpp"
#include "storage/storage.hpp"
#include "train/tally.hpp"
#include "train/terminal.hpp"

namespace windlass {
namespace {

constexpr const char* kExamples = R"(Examples:
  windlass convert photos/train --out train_lmdb
  windlass convert train.txt --image-root photos --resize 256x256 --shuffle --out train_lmdb --mean-file mean.binaryproto
  windlass convert train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz --out train.h5)";

void run_conversion(Conversion job) {
  Tally tally(std::cout, output_terminal_columns());
  job.on_progress = [&](std::int64_t done, std::int64_t total) { tally.update(done, total); };
  job.on_note = [&](const std::string& line) { tally.say(line); };
  const auto samples = convert(job);
  tally.say(fmt::format("Wrote {} samples to {}", samples, storage::public_name(job.out)));
}

}  // namespace

void add_convert_command(CLI::App& app) {
  constexpr auto kAny = std::numeric_limits<std::int64_t>::max();
  const auto job = std::make_shared<Conversion>();
  job->threads = omp_get_max_threads();
  CLI::App& command = *app.add_subcommand("convert", "Write images, IDX, CIFAR, LMDB or HDF5 data as LMDB or HDF5");
  command.footer(kExamples);
  command.add_option("input", job->inputs, "Class folders, a list of `file label`, IDX, CIFAR's .bin, LMDB or HDF5")
      ->type_name("PATH")
      ->required();
  command.add_option("--labels", job->labels, "The IDX file of labels that goes with IDX images")->type_name("FILE");
  command.add_option("--out", job->out, "A new HDF5 file, if it ends in .h5 or .hdf5, or else a new LMDB folder")
      ->type_name("PATH")
      ->required();
  command.add_option("--mean-file", job->mean_file, "Also write the mean image, for a net's mean_file")
      ->type_name("FILE");
  add_count(command, "--limit", job->limit, 1, kAny, "Take only the first N samples");
  add_count(command, "--chunk-rows", job->layout.chunk_rows, 1, kAny, "HDF5: samples in a chunk");
  add_count<int>(command, "--gzip", job->layout.gzip_level, 0, 9, "HDF5: compress at this level");
  add_count<int>(command, "--threads", job->threads, 1, kMaxThreads, "Default: all cores");

  add_image_options(command, job->images, false);
  command.option_defaults()->group("Images");
  add_choice<Encoding>(command, "--encode", job->encoding,
                       {{"raw", Encoding::raw}, {"jpeg", Encoding::jpeg}, {"png", Encoding::png}},
                       "In an LMDB. Default: the files as they are or, if they are changed, raw");
  add_count<int>(command, "--quality", job->quality, 1, 100, "Of --encode jpeg. Default: 95");
  command.add_flag("--shuffle", job->shuffle, "Write the images in a random order, the same each time");
  command.add_flag("--skip-broken", job->skip_broken, "Name an image that cannot be read, and go on without it");
  command.callback([job] { run_conversion(*job); });
}

}  // namespace windlass
