#pragma once

#include <memory>
#include <string>
#include <vector>

#include "data/dataset.hpp"

// One data set for each file format. Those that take a host group are collective over it.
namespace windlass {

std::unique_ptr<Dataset> open_lmdb(const std::vector<std::string>& paths, const DataSource& source, HostGroup& host,
                                   const ReaderOptions& options);

std::unique_ptr<Dataset> open_hdf5(const std::vector<std::string>& paths, const DataSource& source, HostGroup& host,
                                   const ReaderOptions& options);

/// MNIST's format, plain or gzipped, as `data` and `label`. Quick only when read in order.
std::unique_ptr<Dataset> open_idx(const std::string& images, const std::string& labels);

/// The binary version of CIFAR-10 or CIFAR-100 (with its fine labels), as `data` and `label`.
std::unique_ptr<Dataset> open_cifar(const std::vector<std::string>& paths);

/// What a source calls the one or two fields of data that has only images and, if `labelled`, labels.
std::vector<std::string> image_and_label_names(const DataSource& source, const std::string& place, bool labelled);

/// Refuses an empty field or data set, and sizes that are past our limits. `name` is the file to blame.
void check_data_size(const std::string& name, std::int64_t samples, const std::vector<Field>& fields);

}  // namespace windlass
