#include "train/progress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <indicators/progress_bar.hpp>

namespace windlass {
namespace {

std::string figures(const Status& status) {
  return fmt::format("loss {:.4g}, {:.0f} samples/s, {} left", status.loss, status.samples_per_second,
                     format_duration(status.seconds_left));
}

class PlainLines : public Progress {
 public:
  explicit PlainLines(std::ostream& out) : out_(out) {}

  void say(std::string_view line) override { out_ << line << '\n' << std::flush; }

  void update(const Status& status, bool recorded) override {
    if (!recorded) return;
    say(fmt::format("step {}/{}, epoch {:.2f}: {}", status.step, status.total_steps, status.epoch, figures(status)));
  }

 private:
  std::ostream& out_;
};

class Bar : public Progress {
 public:
  Bar(std::ostream& out, int columns) : out_(out), columns_(columns) {}
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;
  ~Bar() override {
    if (shown_) out_ << '\n' << std::flush;
  }

  void say(std::string_view line) override {
    if (shown_) out_ << '\r' << kEraseRest;
    out_ << line << '\n' << std::flush;
    if (shown_) draw(*shown_);
  }

  void update(const Status& status, bool /*recorded*/) override {
    draw(status);
    // The library ends the line of a full bar.
    shown_ = status.step < status.total_steps ? std::optional(status) : std::nullopt;
  }

 private:
  static constexpr std::string_view kEraseRest = "\033[K";
  static constexpr int kFiguresColumns = 46;  // set aside, so that the bar keeps its width as the figures change
  static constexpr int kWidestBar = 40;

  // A line that wraps cannot be redrawn, so a narrow terminal loses the bar first and then the end of the text.
  void draw(const Status& status) {
    namespace option = indicators::option;
    const std::string total = std::to_string(status.total_steps);
    const std::string counter = fmt::format("{:>{}}/{} ", status.step, total.size(), total);
    const int room = std::max(0, columns_ - static_cast<int>(counter.size() + std::string_view("[] ").size()) - 1);
    const int width = std::clamp(room - kFiguresColumns, 0, kWidestBar);
    indicators::ProgressBar bar(option::Stream{out_}, option::PrefixText{counter}, option::BarWidth{width},
                                option::PostfixText{figures(status).substr(0, room - width) + std::string(kEraseRest)},
                                option::MaxProgress{status.total_steps});
    bar.set_progress(status.step);
  }

  std::ostream& out_;
  int columns_;
  std::optional<Status> shown_;
};

}  // namespace

std::unique_ptr<Progress> make_progress(std::ostream& out, std::optional<int> columns) {
  if (columns) return std::make_unique<Bar>(out, *columns);
  return std::make_unique<PlainLines>(out);
}

std::string format_duration(double seconds) {
  const auto whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

}  // namespace windlass
