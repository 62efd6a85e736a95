find_package(CURL 8.14 REQUIRED)  # earlier ones sign some S3 keys wrongly
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(pugixml REQUIRED)
find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

windlass_library(storage
  SOURCES cache.cpp credentials.cpp download.cpp http.cpp lease.cpp local_file.cpp log.cpp meter.cpp remote.cpp
          s3_store.cpp staging.cpp storage.cpp store.cpp swift_store.cpp url.cpp web_store.cpp
  PUBLIC windlass_base
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json OpenSSL::Crypto pugixml::pugixml Threads::Threads)
target_include_directories(windlass_storage SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
