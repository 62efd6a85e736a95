# Every function named test_* in a script is one test.
foreach(suite environment run lint layers)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${suite}_test.sh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} cases REGEX "^test_[a-z0-9_]+\\(\\)")
  list(TRANSFORM cases REPLACE "^test_([a-z0-9_]+).*" "\\1")
  foreach(case IN LISTS cases)
    add_test(NAME Tooling.${suite}.${case} COMMAND bash ${script} test_${case})
    set_tests_properties(Tooling.${suite}.${case} PROPERTIES LABELS unit TIMEOUT 300 SKIP_RETURN_CODE 77)
  endforeach()
endforeach()

windlass_python_test(Tooling.bench bench_test.py OurRuns PyTorchRuns)
windlass_python_test(Docs docs_test.py Options Links Readme Training Checkpoints Data Images Predict PyTorch
  Logistic Reports Scaling)
