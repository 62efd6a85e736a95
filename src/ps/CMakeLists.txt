windlass_library(ps SOURCES dense_table.cpp factor_table.cpp routes.cpp sequencer.cpp served_table.cpp shard.cpp striping.cpp wire.cpp PUBLIC windlass_cluster windlass_optim)
