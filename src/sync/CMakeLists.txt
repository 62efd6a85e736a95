windlass_library(sync SOURCES exchange.cpp relaxed_exchange.cpp sync_rule.cpp PUBLIC windlass_ps)
