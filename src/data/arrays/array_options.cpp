#include "data/arrays/array_options.hpp"

#include <algorithm>
#include <limits>
#include <ranges>

#include "base/fail.hpp"
#include "data/arrays/array_syntax.hpp"
#include "data/number_lists.hpp"

namespace windlass {
namespace arrays {
namespace {

constexpr std::int64_t kMostExtent = std::int64_t{1} << 32;

/// "3", "2:5", ":5", "2:" or ":". Nothing for another text, or an empty range.
std::optional<Range> channels_in(std::string_view text) {
  const auto number = [](std::string_view digits, std::int64_t otherwise) -> std::optional<std::int64_t> {
    if (digits.empty()) return otherwise;
    const auto found = numbers_in<std::int64_t>(digits, ',', 0, kMostExtent);
    return found.empty() ? std::nullopt : std::optional(found.front());
  };
  const auto colon = text.find(':');
  const auto begin = number(text.substr(0, colon), 0);
  if (!begin || text.empty()) return std::nullopt;
  if (colon == std::string_view::npos) return Range{*begin, *begin + 1};
  const auto end = number(text.substr(colon + 1), Binding::kToTheEnd);
  if (!end || (*end != Binding::kToTheEnd && *end <= *begin)) return std::nullopt;
  return Range{*begin, *end};
}

}  // namespace

Binding parse_binding(const std::string& text) {
  const auto require = [&](bool holds, std::string_view expected) {
    if (!holds) refuse("--bind {}: expected {}", text, expected);
  };
  const auto equals = text.find('=');
  require(equals != std::string::npos && equals > 0, "INPUT=DATASET, such as x=/fields/temperature");
  Binding binding{.text = text, .input = text.substr(0, equals)};
  std::string_view rest = std::string_view(text).substr(equals + 1);

  constexpr std::string_view kValid = "valid:";
  binding.validity = rest.starts_with(kValid);
  if (binding.validity) rest.remove_prefix(kValid.size());

  if (const auto at = rest.rfind('@'); at != std::string_view::npos) {
    const auto steps = rest.substr(at + (rest.substr(at).starts_with("@+") ? 2 : 1));
    const auto found = numbers_in(steps, ',', -kMostExtent, kMostExtent);
    require(found.size() == 1, "a number of steps after the @, such as @+1 or @-2");
    binding.steps_later = found.front();
    rest = rest.substr(0, at);
  }
  if (const auto open = rest.rfind('['); open != std::string_view::npos) {
    constexpr std::string_view kChannels =
        "channels from 0 in the brackets, such as [0,2] or [1:4], and any @ after them";
    require(rest.ends_with(']'), kChannels);
    std::string list(rest.substr(open + 1, rest.size() - open - 2));
    std::erase(list, ' ');
    require(!list.empty(), kChannels);
    for (const auto part : std::views::split(list, ',')) {
      const auto channels = channels_in({part.begin(), part.end()});
      require(channels.has_value(), kChannels);
      binding.channels.push_back(channels.value_or(Range{}));
    }
    rest = rest.substr(0, open);
  }
  require(!rest.empty(), "a dataset's name after the =");
  binding.dataset = rest;
  return binding;
}

Normalization parse_normalization(const std::string& text) {
  using Limits = std::numeric_limits<float>;
  const auto equals = text.rfind('=');
  const auto colon = text.rfind(':');
  Normalization normalization{.input = text.substr(0, equals)};
  if (equals != std::string::npos && colon != std::string::npos && equals < colon) {
    const std::string_view all = text;
    normalization.means = numbers_in(all.substr(equals + 1, colon - equals - 1), ',', Limits::lowest(), Limits::max());
    normalization.deviations = numbers_in(all.substr(colon + 1), ',', Limits::min(), Limits::max());
  }
  if (normalization.means.empty() || normalization.means.size() != normalization.deviations.size()) {
    refuse(
        "--normalize {}: expected INPUT=MEANS:DEVIATIONS, as many of each and the deviations above 0, such as "
        "x=280,5:10,2; `windlass inspect DATA --statistics` computes them",
        text);
  }
  return normalization;
}

Shape parse_patch(const std::string& text) {
  const auto extents = numbers_in<std::int64_t>(text, 'x', 1, kMostExtent);
  if (extents.empty() && !text.empty())
    refuse("--patch {}: expected an extent for each axis to crop, such as 64x64", text);
  return {extents.begin(), extents.end()};
}

std::vector<std::int64_t> parse_flip(const std::string& text) {
  auto axes = numbers_in<std::int64_t>(text, ',', 0, kMostExtent);
  std::ranges::sort(axes);
  if ((axes.empty() && !text.empty()) || std::ranges::adjacent_find(axes) != axes.end()) {
    refuse("--flip {}: expected different axes of a sample, counted from 0, such as 1,2", text);
  }
  return axes;
}

}  // namespace arrays

bool set_array_option(ArrayOptions& options, std::string_view flag, const std::string& value) {
  if (flag == "--bind") {
    arrays::parse_binding(value);
    options.bindings.push_back(value);
  } else if (flag == "--normalize") {
    arrays::parse_normalization(value);
    options.normalizations.push_back(value);
  } else if (flag == "--patch") {
    arrays::parse_patch(value);
    options.patch = value;
  } else if (flag == "--flip") {
    arrays::parse_flip(value);
    options.flip = value;
  } else if (flag == "--sample-per-file") {
    options.sample_per_file = true;
  } else {
    return false;
  }
  return true;
}

std::vector<std::pair<std::string, std::string>> array_flags(const ArrayOptions& options) {
  std::vector<std::pair<std::string, std::string>> flags;
  flags.reserve(options.bindings.size() + options.normalizations.size());
  for (const std::string& binding : options.bindings) flags.emplace_back("--bind", binding);
  for (const std::string& normalization : options.normalizations) flags.emplace_back("--normalize", normalization);
  if (!options.patch.empty()) flags.emplace_back("--patch", options.patch);
  if (!options.flip.empty()) flags.emplace_back("--flip", options.flip);
  if (options.sample_per_file) flags.emplace_back("--sample-per-file", "");
  return flags;
}

}  // namespace windlass
