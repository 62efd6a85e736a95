#pragma once

#include <memory>

#include "backend/backend.hpp"

namespace windlass {

std::unique_ptr<Backend> make_cpu_backend(int threads);

}  // namespace windlass
