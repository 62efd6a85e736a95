# Real servers, each started once for all the tests that name it as their SERVERS.
foreach(kind stores slurm)
  foreach(action start stop)
    add_test(NAME Servers.${kind}.${action}
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/control ${action} ${kind} ${CMAKE_CURRENT_BINARY_DIR}/${kind})
    set_tests_properties(Servers.${kind}.${action} PROPERTIES LABELS cluster TIMEOUT 900 SKIP_RETURN_CODE 77)
  endforeach()
  set_tests_properties(Servers.${kind}.start PROPERTIES FIXTURES_SETUP ${kind})
  set_tests_properties(Servers.${kind}.stop PROPERTIES FIXTURES_CLEANUP ${kind})
endforeach()

add_library(windlass_test_servers STATIC servers.cpp)
target_link_libraries(windlass_test_servers PUBLIC windlass_test_launch)
target_compile_definitions(windlass_test_servers PRIVATE WINDLASS_SERVERS_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
