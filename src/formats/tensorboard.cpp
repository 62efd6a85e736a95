#include "formats/tensorboard.hpp"

#include <crc32c/crc32c.h>
#include <fmt/format.h>

#include <bit>
#include <chrono>

#include "base/text.hpp"
#include "tensorboard.pb.h"

namespace windlass::tensorboard {
namespace {

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

template <typename T>
std::string bytes_of(T number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_checksum(const std::string& bytes) {
  constexpr std::uint32_t kMask = 0xa282ead8;
  return bytes + bytes_of<std::uint32_t>(std::rotr(crc32c::Crc32c(bytes), 15) + kMask);
}

std::string framed(Event event) {
  event.set_wall_time(now());
  const std::string bytes = event.SerializeAsString();
  return with_checksum(bytes_of<std::uint64_t>(bytes.size())) + with_checksum(bytes);
}

}  // namespace

// A killed job's file may end in half a record, so no later job may get its name.
std::string file_name() { return fmt::format("events.out.tfevents.{:.6f}.windlass", now()); }

std::string opening(std::int64_t first_step) {
  Event version;
  version.set_file_version("brain.Event:2");
  Event start;
  start.set_step(first_step);
  start.mutable_session()->set_status(Event::Session::START);
  return framed(version) + framed(start);
}

std::string record(std::int64_t step, const Scalars& scalars) {
  Event event;
  event.set_step(step);
  for (const auto& [name, value] : scalars) {
    Event::Scalar& scalar = *event.mutable_summary()->add_scalars();
    scalar.set_tag(as_text(name));
    scalar.set_value(static_cast<float>(value));
  }
  return framed(event);
}

}  // namespace windlass::tensorboard
