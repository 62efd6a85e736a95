windlass_library(sync SOURCES exchange.cpp relaxed_exchange.cpp sparse_exchange.cpp sparse_weights.cpp sync_rule.cpp PUBLIC windlass_ps)
