find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_library(optim SOURCES gradient_sum.cpp local_solver.cpp optimizer.cpp PUBLIC windlass_base PRIVATE OpenMP::OpenMP_CXX)

# Fused multiply-adds would round differently in a loop's vector body and its tail, and from one CPU to the next.
target_compile_options(windlass_optim PRIVATE -ffp-contract=off)
