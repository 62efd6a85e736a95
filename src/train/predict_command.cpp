#include <fmt/ranges.h>

#include <algorithm>
#include <iostream>

#include "base/fail.hpp"
#include "checkpoint/run_state.hpp"
#include "data/images/image_list.hpp"
#include "storage/storage.hpp"
#include "train/commands.hpp"
#include "train/prediction_file.hpp"
#include "train/tally.hpp"
#include "train/terminal.hpp"
#include "train/trained_model.hpp"

namespace windlass {
namespace {

constexpr std::string_view kWhat = "predictions";

struct PieceHeader {
  std::int64_t rows = 0;
  std::size_t bytes = 0;
};

// The writer asks for each piece, so that no worker runs more than one ahead, and none pile up in its memory.
void post_piece(const Group& workers, PieceHeader header, const std::string& piece) {
  std::byte request{};
  workers.collect({&request, 1}, 0, kWhat);
  workers.post(std::as_bytes(std::span(&header, 1)), 0, kWhat);
  workers.post(std::as_bytes(std::span(piece)), 0, kWhat);
}

/// Returns its number of rows.
std::int64_t collect_piece(const Group& workers, int worker, std::string& piece) {
  const std::byte request{};
  workers.post({&request, 1}, worker, kWhat);
  PieceHeader header;
  workers.collect(std::as_writable_bytes(std::span(&header, 1)), worker, kWhat);
  piece.resize(header.bytes);
  workers.collect(std::as_writable_bytes(std::span(piece)), worker, kWhat);
  return header.rows;
}

/// Those of the run, if what is written is one output with a score for each.
ClassNames classes_to_name(const PredictOptions& options, const std::vector<Field>& columns) {
  std::string file = options.images.classes;
  if (const auto inputs = file.empty() && !options.run.empty() ? read_run_inputs(options.run) : std::nullopt) {
    for (const auto& [flag, value] : inputs->image_flags) file = flag == "--classes" ? value : file;
  }
  const bool is_one_output = columns.size() - std::ranges::count(columns, "label", &Field::name) == 1;
  if (file.empty() || !options.features.empty() || !is_one_output || columns.back().name == "class") return {};
  ClassNames classes = images::class_names(file);
  const Shape& shape = columns.back().shape;
  return !shape.empty() && shape.front() == element_count(shape) && shape.front() >= std::ssize(classes) ? classes
                                                                                                         : ClassNames{};
}

/// The first worker writes the pieces of each round, in the workers' order.
void write_predictions(Predictor& predictor, const ClassNames& classes, const std::string& out, PredictionFormat format,
                       const Group& workers) {
  const auto& columns = predictor.columns();
  const auto file =
      workers.index() == 0 ? create_prediction_file(out, format, columns, classes, predictor.samples()) : nullptr;
  Tally tally(std::cout, output_terminal_columns());
  PredictedRows rows;
  rows.columns.resize(columns.size());
  std::string piece;
  std::int64_t written = 0;
  for (std::int64_t round = 0; round < predictor.rounds(); ++round) {
    predictor.next(rows);
    encode_rows(format, columns, classes, rows, piece);
    if (!file) {
      post_piece(workers, {rows.count, piece.size()}, piece);
      continue;
    }
    for (int worker = 0; worker < workers.size(); ++worker) {
      written += worker == 0 ? rows.count : collect_piece(workers, worker, piece);
      file->append(piece);
    }
    tally.update(written, predictor.samples());
  }
  if (!file) return;
  expect(written == predictor.samples(), "every sample is predicted once");
  file->publish();

  std::vector<std::string> names{"id"};
  if (!classes.empty() && format != PredictionFormat::hdf5) names.emplace_back("class");
  for (const Field& column : columns) {
    names.push_back(column.shape.empty() ? column.name : fmt::format("{} {}", column.name, to_string(column.shape)));
  }
  tally.say(fmt::format("Wrote {} samples to {}: {}", written, storage::public_name(out), fmt::join(names, ", ")));
}

}  // namespace

int run_predict(const PredictOptions& options) {
  return run_ranks([&](Cluster& cluster) {
    const Machine machine = set_up_machine(cluster, options.machine, 0);
    cluster.together([&] {
      const PredictionFormat format = choose_format(options);
      const auto model = open_trained_model(options, cluster, machine);
      const auto predictor = model->predictor(options.features);
      write_predictions(*predictor, classes_to_name(options, predictor->columns()), options.out, format,
                        cluster.peers());
    });
    return 0;
  });
}

}  // namespace windlass
