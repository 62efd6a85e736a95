#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finding image files: in folders, and in lists.
namespace windlass::images {

/// Is told of one image. `name` is its path from `folder`, or stands alone if that is empty.
using ImageVisitor =
    std::function<void(const std::string& folder, std::string_view name, std::optional<std::int32_t> label)>;

/// In any letter case. Formats that we cannot decode count too, so that they are refused and not passed over.
bool has_image_extension(std::string_view name);

/// Whether one of the first lines names an image.
bool is_image_list(std::string_view text);

/// Lines of `file label`, or of `file` alone. The files are in `root`, in the working folder or beside the list.
void visit_image_list(const std::string& list, const std::string& root, bool may_lack_files, const ImageVisitor& visit);

/// The names of a folder's class folders, sorted by bytes; or else the lines of a text file.
std::vector<std::string> class_names(const std::string& location);

/// The images at any depth in each class folder, labelled by its place in `classes` unless no folder is among those.
/// Unless some of those have labels, also the images in the folder itself.
void visit_image_folder(const std::string& folder, const std::vector<std::string>& classes, const ImageVisitor& visit);

}  // namespace windlass::images
