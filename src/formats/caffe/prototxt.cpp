#include "formats/caffe/prototxt.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <cmath>
#include <filesystem>
#include <limits>
#include <set>
#include <type_traits>

#include "formats/caffe/upgrade.hpp"
#include "prototxt.pb.h"
#include "storage/storage.hpp"

namespace windlass::caffe {
namespace {

namespace pb = google::protobuf;

constexpr std::size_t kMaxBytes = std::size_t{8} << 20;
constexpr int kMaxNesting = 32;

/// Keeps the first error, and the first warning: the parser warns of nothing but unknown fields.
struct Complaints : pb::io::ErrorCollector {
  void RecordError(int line, pb::io::ColumnNumber /*column*/, absl::string_view message) override {
    if (error.empty()) error = fmt::format("{}: {}", line + 1, std::string_view(message));
  }
  void RecordWarning(int line, pb::io::ColumnNumber /*column*/, absl::string_view message) override {
    if (unknown_field.empty()) unknown_field = fmt::format("{}: {}", line + 1, std::string_view(message));
  }

  std::string error;
  std::string unknown_field;
};

std::string read_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::string text = storage::read_file(path, kMaxBytes);
  if (text.find('\0') != std::string::npos) refuse("{}: this is not UTF-8 text; it may be binary, or UTF-16", path);
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  return text;
}

struct Document {
  std::string path;
  std::unique_ptr<pb::Message> root;
  pb::TextFormat::ParseInfoTree lines;
  Complaints complaints;
  std::set<const pb::Message*> v1;  // the nets and layers that were written in that syntax

  void upgrade_net(prototxt::Net& net) {
    if (!upgrade(net)) return;
    v1.insert(&net);
    for (const prototxt::Layer& layer : net.layer()) v1.insert(&layer);
  }

  void upgrade_nets() {
    if (auto* net = pb::DynamicCastMessage<prototxt::Net>(root.get())) {
      upgrade_net(*net);
      return;
    }
    auto& solver = pb::DynamicCastMessage<prototxt::Solver>(*root);
    if (solver.has_net_param()) upgrade_net(*solver.mutable_net_param());
    if (solver.has_train_net_param()) upgrade_net(*solver.mutable_train_net_param());
    for (prototxt::Net& net : *solver.mutable_test_net_param()) upgrade_net(net);
  }
};

}  // namespace

struct Block::View {
  std::shared_ptr<const Document> document;
  const pb::Message* message = nullptr;
  const pb::TextFormat::ParseInfoTree* lines = nullptr;  // null for a block that the file leaves out
  int line = 0;                                          // 0 for the whole file
  std::string layer;

  const pb::FieldDescriptor* find(std::string_view name) const {
    const auto* field = message->GetDescriptor()->FindFieldByName(name);
    expect(field != nullptr, "the schema has every field that we read");
    return field;
  }

  /// The field under which `lines` knows this one, or null.
  const pb::FieldDescriptor* as_written(const pb::FieldDescriptor* field) const {
    if (lines == nullptr) return nullptr;
    if (!document->v1.contains(message)) return field;
    if (message->GetDescriptor() == prototxt::Net::descriptor())
      return field->name() == "layer" ? find("layers") : field;
    return prototxt::V1Layer::descriptor()->FindFieldByName(field->name());
  }

  int line_of(const pb::FieldDescriptor* field, int index) const {
    field = as_written(field);
    if (field == nullptr) return line;
    const auto found = field->is_repeated() ? lines->GetFieldLocation(field, index) : lines->GetFieldLocation(field);
    return found.ok() ? found->full.start.line + 1 : line;
  }

  View nested(const pb::FieldDescriptor* field, int index) const {
    const pb::Reflection& values = *message->GetReflection();
    const bool repeated = field->is_repeated();
    const auto* written = as_written(field);
    View inner{document,
               repeated ? &values.GetRepeatedMessage(*message, field, index) : &values.GetMessage(*message, field),
               written == nullptr ? nullptr : lines->GetTreeForNested(written, repeated ? index : -1),
               line_of(field, index), layer};
    if (const auto* named = pb::DynamicCastMessage<prototxt::Layer>(inner.message)) inner.layer = named->name();
    return inner;
  }
};

Block Block::read(const std::string& path, FileKind kind) {
  const auto document = std::make_shared<Document>();
  document->path = path;
  if (kind == FileKind::net) {
    document->root = std::make_unique<prototxt::Net>();
  } else {
    document->root = std::make_unique<prototxt::Solver>();
  }
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&document->complaints);
  parser.WriteLocationsTo(&document->lines);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxNesting);
  if (!parser.ParseFromString(read_text(path), document->root.get())) {
    refuse("{}:{}", path, document->complaints.error);
  }
  document->upgrade_nets();
  return Block(std::make_shared<const View>(View{document, document->root.get(), &document->lines}));
}

void Block::refuse_unknown_fields() const {
  const std::string& complaint = view_->document->complaints.unknown_field;
  if (!complaint.empty()) refuse("{}:{} It is misspelt, misplaced or not supported.", file(), complaint);
}

int Block::count(std::string_view field) const {
  const auto* found = view_->find(field);
  const pb::Message& message = *view_->message;
  const pb::Reflection& values = *message.GetReflection();
  return found->is_repeated() ? values.FieldSize(message, found) : static_cast<int>(values.HasField(message, found));
}

template <typename T>
T Block::get(std::string_view field, int index) const {
  using Values = pb::Reflection;
  const auto* found = view_->find(field);
  const pb::Message& message = *view_->message;
  const Values& values = *message.GetReflection();
  [[maybe_unused]] const auto type = found->cpp_type();
  [[maybe_unused]] const auto value = [&](auto single, auto repeated) {
    return found->is_repeated() ? (values.*repeated)(message, found, index) : (values.*single)(message, found);
  };
  if constexpr (std::is_same_v<T, Block>) {
    return Block(std::make_shared<const View>(view_->nested(found, index)));
  } else if constexpr (std::is_same_v<T, bool>) {
    return value(&Values::GetBool, &Values::GetRepeatedBool);
  } else if constexpr (std::is_same_v<T, std::string>) {
    if (type == pb::FieldDescriptor::CPPTYPE_ENUM) return T(value(&Values::GetEnum, &Values::GetRepeatedEnum)->name());
    return value(&Values::GetString, &Values::GetRepeatedString);
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    if (type == pb::FieldDescriptor::CPPTYPE_INT32) return value(&Values::GetInt32, &Values::GetRepeatedInt32);
    if (type == pb::FieldDescriptor::CPPTYPE_UINT32) return value(&Values::GetUInt32, &Values::GetRepeatedUInt32);
    return value(&Values::GetInt64, &Values::GetRepeatedInt64);
  } else {
    const double number = type == pb::FieldDescriptor::CPPTYPE_FLOAT
                              ? value(&Values::GetFloat, &Values::GetRepeatedFloat)
                              : value(&Values::GetDouble, &Values::GetRepeatedDouble);
    if (!(std::abs(number) <= std::numeric_limits<float>::max())) {
      refuse_at(field, "{} must be a finite 32-bit number, not {}", field, number);
    }
    return static_cast<T>(number);
  }
}

template bool Block::get(std::string_view, int) const;
template std::int64_t Block::get(std::string_view, int) const;
template float Block::get(std::string_view, int) const;
template double Block::get(std::string_view, int) const;
template std::string Block::get(std::string_view, int) const;
template Block Block::get(std::string_view, int) const;

bool Block::flag(std::string_view field) const { return get<bool>(field); }
std::int64_t Block::integer(std::string_view field) const { return get<std::int64_t>(field); }
float Block::real(std::string_view field) const { return get<float>(field); }
std::string Block::text(std::string_view field) const { return get<std::string>(field); }
Block Block::child(std::string_view field) const { return get<Block>(field); }

std::int64_t Block::at_least(std::int64_t least, std::string_view field) const {
  const auto value = integer(field);
  if (value >= least) return value;
  if (!has(field)) refuse_at(field, "{} is missing", field);
  refuse_at(field, "{} must be at least {}, not {}", field, least, value);
}

std::string Block::as_text(std::string_view without) const {
  const std::unique_ptr<pb::Message> copy(view_->message->New());
  copy->CopyFrom(*view_->message);
  if (!without.empty()) copy->GetReflection()->ClearField(copy.get(), view_->find(without));
  pb::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  std::string text;
  expect(printer.PrintToString(*copy, &text), "a block can be printed");
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

const std::string& Block::file() const { return view_->document->path; }

std::string Block::place(std::string_view field) const {
  const int line = field.empty() ? view_->line : view_->line_of(view_->find(field), 0);
  std::string place = line == 0 ? file() : fmt::format("{}:{}", file(), line);
  return view_->layer.empty() ? place : place + ": " + view_->layer;
}

namespace {

std::string locate_remotely(const std::string& path, std::string folder) {
  for (auto above = storage::parent(folder); above != folder; above = storage::parent(folder)) {
    folder = above;
    if (auto candidate = storage::join(folder, path); storage::exists(candidate)) return candidate;
  }
  return path;
}

}  // namespace

std::string locate(const std::string& path, const std::string& named_in) {
  namespace fs = std::filesystem;
  std::error_code unreadable;  // such a place does not have the file
  if (path.empty() || storage::is_remote(path) || fs::exists(path, unreadable)) return path;
  if (storage::is_remote(named_in))
    return path.starts_with('/') || path.starts_with("file:") ? path : locate_remotely(path, named_in);
  for (auto folder = fs::absolute(storage::local_path(named_in)).lexically_normal(); folder.has_relative_path();) {
    folder = folder.parent_path();
    if (fs::exists(folder / path, unreadable)) return folder / path;
  }
  return path;
}

}  // namespace windlass::caffe
