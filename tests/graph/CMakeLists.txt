windlass_test(graph SOURCES parameters_test.cpp plan_test.cpp LIBRARIES windlass_graph)
