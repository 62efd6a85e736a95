find_package(Crc32c REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

# A library of its own, so that generated code is not held to our warnings.
add_library(windlass_schemas STATIC caffe/caffemodel.proto caffe/prototxt.proto tensorboard.proto)
protobuf_generate(TARGET windlass_schemas APPEND_PATH PROTOC_OUT_DIR ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(windlass_schemas SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(windlass_schemas PRIVATE -w -O1)
target_link_libraries(windlass_schemas PUBLIC protobuf::libprotobuf)

windlass_library(formats
  SOURCES caffe/caffe_model.cpp caffe/caffemodel.cpp caffe/element_layers.cpp caffe/hdf5_weights.cpp caffe/layer.cpp
    caffe/layer_options.cpp caffe/loss_layers.cpp caffe/lowering.cpp caffe/net_definition.cpp caffe/prototxt.cpp
    caffe/recurrent_layers.cpp caffe/region_layers.cpp caffe/shape_layers.cpp caffe/solver.cpp caffe/source_layers.cpp
    caffe/stored_weights.cpp caffe/transform.cpp caffe/upgrade.cpp caffe/weighted_layers.cpp caffe/solverstate.cpp
    onnx/batch_size.cpp onnx/builder.cpp onnx/call.cpp onnx/einsum.cpp onnx/elementwise_operators.cpp onnx/file.cpp onnx/folding.cpp
    onnx/indexing_operators.cpp
    onnx/layer_operators.cpp onnx/losses.cpp onnx/lowering.cpp onnx/onnx_model.cpp onnx/rebatch.cpp
    onnx/reducing_operators.cpp onnx/roles.cpp onnx/shape_operators.cpp onnx/window_operators.cpp onnx/writing.cpp
    model.cpp tensorboard.cpp
  PUBLIC windlass_graph
  PRIVATE windlass_schemas windlass_storage windlass_data HDF5::HDF5 ONNX::onnx_proto Crc32c::crc32c)
# Nothing here runs inside a step, so a quick build counts for more than quick code.
target_compile_options(windlass_formats PRIVATE -O1)

# Under AddressSanitizer, protobuf's and Abseil's headers change their containers, which then disagree with the prebuilt
# libraries. So the sources that include them get the other sanitizer only.
if(WINDLASS_SANITIZE)
  target_compile_options(windlass_schemas PRIVATE -fno-sanitize=address)
  set_source_files_properties(caffe/solverstate.cpp caffe/caffemodel.cpp caffe/prototxt.cpp caffe/upgrade.cpp onnx/file.cpp
    tensorboard.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=address)
endif()
