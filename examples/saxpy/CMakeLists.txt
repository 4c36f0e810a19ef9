cmake_minimum_required(VERSION 3.21)
project(saxpy LANGUAGES C)

find_package(Vulkan REQUIRED)
include(../common/add_kernel.cmake)

add_executable(saxpy main.c)
target_compile_features(saxpy PRIVATE c_std_99)
target_link_libraries(saxpy PRIVATE Vulkan::Vulkan)
add_kernel(saxpy saxpy.mlir)

enable_testing()
add_test(NAME saxpy COMMAND saxpy)
