#pragma once

#include <memory>
#include <vector>

#include "ps/table_service.hpp"
#include "sync/exchange.hpp"

namespace windlass {

/// A dense exchange whose checkpoints and statistics also cover some tables, given by their numbers. Their owners serve
/// them inside the dense exchange's waits.
std::unique_ptr<Exchange> with_tables(std::unique_ptr<Exchange> dense, TableService& service,
                                      std::vector<std::uint64_t> tables);

}  // namespace windlass
