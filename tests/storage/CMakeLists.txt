find_package(OpenSSL REQUIRED)

add_library(windlass_test_stores STATIC fixture.cpp proxy.cpp)
target_link_libraries(windlass_test_stores PUBLIC windlass_test_servers windlass_storage PRIVATE OpenSSL::SSL)

windlass_test(locations SOURCES credentials_test.cpp url_test.cpp LIBRARIES windlass_test_stores)
windlass_test(stores SOURCES access_test.cpp faults_test.cpp files_test.cpp images_test.cpp training_test.cpp
  LIBRARIES windlass_test_stores windlass_test_program LABEL cluster SERVERS stores)
