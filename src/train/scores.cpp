#include "train/scores.hpp"

#include <fmt/format.h>

namespace windlass {

std::string to_string(const Scores& scores) {
  std::string text;
  for (const Score& score : scores.outputs) {
    text += fmt::format("{}{} {:.4g}", text.empty() ? "" : ", ", score.name, score.value());
  }
  return text;
}

}  // namespace windlass
