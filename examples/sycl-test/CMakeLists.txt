# CXX=icpx cmake -B build -DCMAKE_PREFIX_PATH=ULPGATE && cmake --build build && ulpgate test build
cmake_minimum_required(VERSION 3.20)
project(softmax CXX)
find_package(ulpgate REQUIRED)
enable_testing()

add_executable(softmax_test softmax_test.cpp)
target_compile_options(softmax_test PRIVATE -fsycl)
target_link_options(softmax_test PRIVATE -fsycl)
target_link_libraries(softmax_test PRIVATE ulpgate::ulpgate)
add_test(NAME kernels COMMAND softmax_test)
