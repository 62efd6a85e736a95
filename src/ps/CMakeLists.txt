windlass_library(ps SOURCES dense_table.cpp factor_table.cpp routes.cpp sequencer.cpp served_table.cpp shard.cpp shard_state.cpp striping.cpp wire.cpp PUBLIC windlass_cluster windlass_optim)

# The tables of windlass/table.hpp.
target_sources(windlass_ps PRIVATE pacer.cpp table_service.cpp tables/calls.cpp tables/protocol.cpp tables/row_store.cpp
  tables/saved_shards.cpp tables/segment.cpp tables/sparse_store.cpp tables/table.cpp tables/table_owner.cpp
  tables/table_shard.cpp)
