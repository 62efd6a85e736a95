#include "data/arrays/array_plan.hpp"

#include <algorithm>
#include <span>

#include "base/fail.hpp"

namespace windlass::arrays {
namespace {

Shape last_of(const Shape& shape, std::size_t axes) {
  return {shape.end() - static_cast<std::ptrdiff_t>(axes), shape.end()};
}

/// Appends the binding's pieces, and returns their shape together.
Shape add_pieces(const Binding& binding, const std::vector<Field>& stored, const std::string& file,
                 std::vector<Piece>& pieces) {
  const auto field = std::ranges::find(stored, binding.dataset, &Field::name);
  Piece piece{static_cast<std::size_t>(field - stored.begin()), all_of(field->shape), binding.steps_later,
              binding.validity};
  if (binding.channels.empty()) {
    pieces.push_back(piece);
    return field->shape;
  }
  const std::int64_t available = field->shape.empty() ? 0 : field->shape.front();
  std::int64_t chosen = 0;
  for (Range channels : binding.channels) {
    if (channels.end == Binding::kToTheEnd) channels.end = available;
    if (channels.empty() || channels.end > available) {
      refuse("--bind {}: '{}' in {} has {} channels, counted from 0; its samples are {}", binding.text, binding.dataset,
             file, available, to_string(field->shape));
    }
    piece.box.front() = channels;
    pieces.push_back(piece);
    chosen += channels.size();
  }
  Shape shape = field->shape;
  shape.front() = chosen;
  return shape;
}

Input join(std::span<const Binding> parts, const std::vector<Field>& stored, const std::string& file) {
  Input input{.field = {parts.front().input}};
  Shape& joined = input.field.shape;
  for (const Binding& part : parts) {
    Shape shape = add_pieces(part, stored, file, input.pieces);
    if (parts.size() > 1 && part.channels.empty()) shape.insert(shape.begin(), 1);
    if (&part == parts.data()) {
      joined = shape;
    } else if (std::ranges::equal(std::span(shape).subspan(1), std::span(joined).subspan(1))) {
      joined.front() += shape.front();
    } else {
      refuse(
          "--bind {}: gives {} in {}, which cannot follow the {} before it; a dataset is one channel, unless "
          "brackets such as [:] choose among its own",
          part.text, to_string(shape), file, to_string(joined));
    }
  }
  return input;
}

void choose_grid(ArrayPlan& plan, const ArrayOptions& options, const std::string& file) {
  const Field& first = plan.inputs.front().field;
  const auto rank = std::ssize(first.shape);
  const Shape patch = parse_patch(options.patch);
  const auto flipped = parse_flip(options.flip);
  const auto describe = [&] {
    return fmt::format("'{}' in {} has samples of {}", first.name, file, to_string(first.shape));
  };
  if (!flipped.empty() && flipped.back() >= rank) refuse("--flip {}: {}, with axes from 0", options.flip, describe());
  if (std::ssize(patch) > rank || !std::ranges::equal(patch, last_of(first.shape, patch.size()), std::less_equal{})) {
    refuse("--patch {}: does not fit: {}", options.patch, describe());
  }
  const auto axes = std::max(std::ssize(patch), flipped.empty() ? 0 : rank - flipped.front());
  plan.patch = plan.grid = last_of(first.shape, axes);
  std::ranges::copy_backward(patch, plan.patch.end());
  for (const std::int64_t axis : flipped) plan.flippable.push_back(axis - (rank - axes));
}

// A label or a vector of numbers stays as it is. Anything larger that is off the grid would no longer match its input.
void place_on_grid(Input& input, const ArrayPlan& plan, std::size_t first_rank, const std::string& file) {
  Shape& shape = input.field.shape;
  const std::size_t axes = plan.grid.size();
  if (axes == 0) return;
  input.on_the_grid = shape.size() >= axes && last_of(shape, axes) == plan.grid;
  if (!input.on_the_grid && shape.size() < first_rank && shape.size() < 2) return;
  const auto spans_the_grid = [&](const Piece& piece) {
    return piece.box.size() >= axes && std::ranges::equal(std::span(piece.box).last(axes), plan.grid, {}, &Range::size);
  };
  if (!input.on_the_grid || !std::ranges::all_of(input.pieces, spans_the_grid)) {
    refuse("{}: '{}' has samples of {}, so it cannot be cropped or flipped along with the {} of '{}'", file,
           input.field.name, to_string(shape), to_string(plan.grid), plan.inputs.front().field.name);
  }
  std::ranges::copy_backward(plan.patch, shape.end());
}

void choose_normalization(Input& input, const ArrayOptions& options, const std::string& file) {
  input.normalization = {input.field.name, {0}, {1}};
  for (const std::string& text : options.normalizations) {
    const Normalization given = parse_normalization(text);
    if (given.input != input.field.name) continue;
    const Shape& shape = input.field.shape;
    if (given.means.size() != 1 && (shape.empty() || std::ssize(given.means) != shape.front())) {
      refuse("--normalize {}: has {} means, but '{}' in {} has samples of {}: give one, or one for each channel", text,
             given.means.size(), given.input, file, to_string(shape));
    }
    input.normalization = given;
  }
}

}  // namespace

std::vector<Binding> bindings_of(std::vector<std::string> names, const ArrayOptions& options) {
  std::vector<Binding> given(options.bindings.size());
  std::ranges::transform(options.bindings, given.begin(), parse_binding);
  if (names.empty()) {
    for (const Binding& binding : given) {
      if (std::ranges::count(names, binding.input) == 0) names.push_back(binding.input);
    }
  }
  std::vector<Binding> bindings;
  for (const std::string& name : names) {
    const auto is_its_own = [&](const Binding& binding) { return binding.input == name; };
    std::ranges::copy_if(given, std::back_inserter(bindings), is_its_own);
    if (std::ranges::none_of(given, is_its_own)) bindings.push_back({.input = name, .dataset = name});
  }
  return bindings;
}

std::vector<std::string> datasets_of(const std::vector<Binding>& bindings) {
  std::vector<std::string> datasets;
  for (const Binding& binding : bindings) {
    if (std::ranges::count(datasets, binding.dataset) == 0) datasets.push_back(binding.dataset);
  }
  return datasets;
}

ArrayPlan plan_arrays(const std::vector<Binding>& bindings, const std::vector<Field>& stored,
                      const ArrayOptions& options, const std::string& file) {
  ArrayPlan plan{.steps = {0, 1}};
  for (auto first = bindings.begin(); first != bindings.end();) {
    const auto end =
        std::find_if(first, bindings.end(), [&](const Binding& next) { return next.input != first->input; });
    plan.inputs.push_back(join({first, end}, stored, file));
    first = end;
  }
  for (const Binding& binding : bindings) {
    plan.steps = {std::min(plan.steps.begin, binding.steps_later), std::max(plan.steps.end, binding.steps_later + 1)};
  }
  choose_grid(plan, options, file);
  const std::size_t first_rank = plan.inputs.front().field.shape.size();
  for (Input& input : plan.inputs) {
    place_on_grid(input, plan, first_rank, file);
    choose_normalization(input, options, file);
  }
  return plan;
}

}  // namespace windlass::arrays
