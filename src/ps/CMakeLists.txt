windlass_library(ps SOURCES dense_table.cpp routes.cpp shard.cpp striping.cpp PUBLIC windlass_cluster windlass_optim)
