find_package(OpenMP REQUIRED COMPONENTS CXX)

windlass_test(optim SOURCES optimizer_test.cpp schedule_test.cpp LIBRARIES windlass_optim OpenMP::OpenMP_CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT WINDLASS_SANITIZE)
  add_test(NAME Optimizer.EveryRulesLoopIsVectorised WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vectorised_test.sh ${CMAKE_CXX_COMPILER}
            $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  set_tests_properties(Optimizer.EveryRulesLoopIsVectorised PROPERTIES LABELS unit TIMEOUT 300)
endif()
