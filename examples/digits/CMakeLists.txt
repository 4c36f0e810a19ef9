cmake_minimum_required(VERSION 3.21)
project(digits LANGUAGES C)

find_package(Vulkan REQUIRED)
include(../common/add_kernel.cmake)

add_executable(digits main.c)
target_compile_features(digits PRIVATE c_std_99)
target_link_libraries(digits PRIVATE Vulkan::Vulkan)
add_kernel(digits digits.mlir)

enable_testing()
add_test(NAME digits COMMAND digits)
