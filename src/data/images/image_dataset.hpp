#pragma once

#include <memory>

#include "data/dataset.hpp"
#include "data/images/image_store.hpp"

// Data sets whose first field has been through a source's ImageOptions.
namespace windlass::images {

/// Whether the options move pixels: resize, pad, crop or flip.
bool reshapes(const ImageOptions& options);

/// Decodes, resizes and crops, on `threads` threads. The fields are the image and its label.
std::unique_ptr<Dataset> decode_images(std::unique_ptr<ImageStore> store, const DataSource& source, int threads);

/// The same for samples that are already arrays of one shape. Returns `data` if there is nothing to do.
std::unique_ptr<Dataset> reshape_images(std::unique_ptr<Dataset> data, const DataSource& source, int threads);

/// Subtracts the mean and scales, which gives f32. Returns `data` if there is nothing to do.
std::unique_ptr<Dataset> normalize(std::unique_ptr<Dataset> data, const ImageOptions& options);

}  // namespace windlass::images
