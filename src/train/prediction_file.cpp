#include "train/prediction_file.hpp"

#include <fcntl.h>
#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "data/output_draft.hpp"
#include "data/writers.hpp"

namespace windlass {
namespace {

std::string json_text(std::string_view name) { return nlohmann::json(as_text(name)).dump(); }

std::span<const float> values_of(const PredictedRows& rows, std::size_t column, std::int64_t row) {
  const auto width = rows.columns[column].size() / rows.count;
  return std::span(rows.columns[column]).subspan(row * width, width);
}

std::string class_of(const PredictedRows& rows, std::int64_t row, const ClassNames& classes) {
  const auto scores = values_of(rows, rows.columns.size() - 1, row);
  const auto best = std::ranges::max_element(scores) - scores.begin();
  return best < std::ssize(classes) ? classes[best] : std::to_string(best);
}

/// Each with the fewest digits that read back as the same float.
void put_numbers(std::span<const float> values, bool as_json, std::string& text) {
  std::array<char, 32> digits{};
  for (const float value : values) {
    if (as_json && !std::isfinite(value)) {
      text += "null";
    } else {
      text.append(digits.data(), fmt::format_to(digits.data(), FMT_COMPILE("{}"), value));
    }
    text += ',';
  }
  text.pop_back();
}

void encode_json(const std::vector<Field>& columns, const ClassNames& classes, const PredictedRows& rows,
                 std::string& text) {
  std::vector<std::string> keys(columns.size());
  std::ranges::transform(columns, keys.begin(), [](const Field& it) { return ',' + json_text(it.name) + ':'; });
  for (std::int64_t row = 0; row < rows.count; ++row) {
    text += "{\"id\":" + json_text(rows.ids[row]);
    if (!classes.empty()) text += ",\"class\":" + json_text(class_of(rows, row, classes));
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const auto values = values_of(rows, column, row);
      text += keys[column];
      if (values.size() > 1) text += '[';
      put_numbers(values, true, text);
      if (values.size() > 1) text += ']';
    }
    text += "}\n";
  }
}

void encode_csv(const ClassNames& classes, const PredictedRows& rows, std::string& text) {
  for (std::int64_t row = 0; row < rows.count; ++row) {
    text += csv_text(rows.ids[row]);
    if (!classes.empty()) text += ',' + csv_text(class_of(rows, row, classes));
    for (std::size_t column = 0; column < rows.columns.size(); ++column) {
      text += ',';
      put_numbers(values_of(rows, column, row), false, text);
    }
    text += '\n';
  }
}

std::string csv_header(const std::vector<Field>& columns, const ClassNames& classes) {
  std::string header = csv_text("id") + (classes.empty() ? "" : ',' + csv_text("class"));
  for (const Field& column : columns) {
    const auto width = element_count(column.shape);
    for (std::int64_t i = 0; i < width; ++i) {
      header += ',' + csv_text(width == 1 ? column.name : fmt::format("{}_{}", column.name, i));
    }
  }
  return header + '\n';
}

/// For HDF5: the number of rows, each column's floats, and then each id after its length.
void encode_arrays(const PredictedRows& rows, std::string& piece) {
  piece.append(reinterpret_cast<const char*>(&rows.count), sizeof rows.count);
  for (const auto& column : rows.columns) {
    piece.append(reinterpret_cast<const char*>(column.data()), column.size() * sizeof(float));
  }
  for (const std::string& id : rows.ids) {
    const auto length = static_cast<std::uint32_t>(id.size());
    piece.append(reinterpret_cast<const char*>(&length), sizeof length).append(id);
  }
}

class TextFile final : public PredictionFile {
 public:
  TextFile(const std::string& location, std::string_view header) : draft_(location), file_(draft_.path(), O_WRONLY) {
    file_.write(header);
  }

  void append(std::string_view piece) override { file_.write(piece); }
  void publish() override { draft_.publish(); }

 private:
  OutputDraft draft_;
  storage::LocalFile file_;
};

class ArrayFile final : public PredictionFile {
 public:
  ArrayFile(const std::string& location, const std::vector<Field>& columns, std::int64_t rows)
      : columns_(columns), writer_(create_hdf5(location, {.fields = columns, .rows = rows, .has_ids = true})) {}

  void append(std::string_view piece) override {
    if (piece.empty()) return;
    const auto take = [&](std::size_t bytes) { return std::exchange(piece, piece.substr(bytes)).substr(0, bytes); };
    const auto take_number = [&](auto number) {
      take(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
      return number;
    };
    const auto rows = take_number(std::int64_t{});
    std::vector<const void*> arrays;
    arrays.reserve(columns_.size());
    for (const Field& column : columns_) arrays.push_back(take(rows * column.sample_bytes()).data());
    std::vector<std::string> ids(rows);
    for (std::string& id : ids) id = take(take_number(std::uint32_t{}));
    writer_->append(rows, arrays, ids);
  }

  void publish() override { writer_->publish(); }

 private:
  std::vector<Field> columns_;
  std::unique_ptr<Hdf5Writer> writer_;
};

}  // namespace

PredictionFormat choose_format(const PredictOptions& options) {
  if (options.out_format) return *options.out_format;
  if (has_hdf5_extension(options.out)) return PredictionFormat::hdf5;
  const std::string extension = extension_of(options.out);
  if (extension == ".csv") return PredictionFormat::csv;
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return PredictionFormat::json_lines;
  refuse("{}: end the name in .h5, .jsonl or .csv, or give --out-format", storage::public_name(options.out));
}

void encode_rows(PredictionFormat format, const std::vector<Field>& columns, const ClassNames& classes,
                 const PredictedRows& rows, std::string& piece) {
  piece.clear();
  if (rows.count == 0) return;
  expect(std::ssize(rows.ids) == rows.count, "each row has an id");
  for (std::size_t i = 0; i < columns.size(); ++i) {
    expect(std::ssize(rows.columns[i]) == rows.count * element_count(columns[i].shape), "each column has all rows");
  }
  if (format == PredictionFormat::hdf5) encode_arrays(rows, piece);
  if (format == PredictionFormat::json_lines) encode_json(columns, classes, rows, piece);
  if (format == PredictionFormat::csv) encode_csv(classes, rows, piece);
}

std::unique_ptr<PredictionFile> create_prediction_file(const std::string& location, PredictionFormat format,
                                                       const std::vector<Field>& columns, const ClassNames& classes,
                                                       std::int64_t rows) {
  if (std::ranges::count(columns, "id", &Field::name) > 0)
    refuse("a feature cannot be named id, as the samples' ids are");
  if (format == PredictionFormat::hdf5) return std::make_unique<ArrayFile>(location, columns, rows);
  return std::make_unique<TextFile>(location, format == PredictionFormat::csv ? csv_header(columns, classes) : "");
}

}  // namespace windlass
