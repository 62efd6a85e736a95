find_package(ZLIB REQUIRED)

windlass_test(text SOURCES text_test.cpp ../data/forked_host.cpp LIBRARIES windlass_text ZLIB::ZLIB)
