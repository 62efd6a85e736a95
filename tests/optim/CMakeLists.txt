find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_test(optim SOURCES optimizer_test.cpp schedule_test.cpp LIBRARIES windlass_optim OpenMP::OpenMP_CXX)
