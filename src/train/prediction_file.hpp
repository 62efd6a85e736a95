#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "train/options.hpp"
#include "train/predictor.hpp"

namespace windlass {

/// The format that is asked for, or else the one that the output's name stands for.
PredictionFormat choose_format(const PredictOptions& options);

/// If there are any, the text formats name the one that has the highest value in the last column.
using ClassNames = std::vector<std::string>;

/// Replaces `piece` with the rows as PredictionFile takes them. Every worker does this for its own, since printing
/// numbers is too slow for one to do it for all.
void encode_rows(PredictionFormat format, const std::vector<Field>& columns, const ClassNames& classes,
                 const PredictedRows& rows, std::string& piece);

/// Never overwrites, and puts nothing at its location until it is published.
class PredictionFile {
 public:
  virtual ~PredictionFile() = default;
  virtual void append(std::string_view piece) = 0;
  virtual void publish() = 0;
};

std::unique_ptr<PredictionFile> create_prediction_file(const std::string& location, PredictionFormat format,
                                                       const std::vector<Field>& columns, const ClassNames& classes,
                                                       std::int64_t rows);

}  // namespace windlass
