windlass_test(cost_model SOURCES cost_model_test.cpp LIBRARIES windlass_sweep)
windlass_test(sweep SOURCES sweep_test.cpp LIBRARIES windlass_test_program LABEL mpi)
