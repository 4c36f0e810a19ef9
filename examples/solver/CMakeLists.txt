cmake_minimum_required(VERSION 3.21)
project(solver LANGUAGES C)

find_package(Vulkan REQUIRED)
include(../common/add_kernel.cmake)

add_executable(solver main.c)
target_compile_features(solver PRIVATE c_std_99)
target_link_libraries(solver PRIVATE Vulkan::Vulkan)
add_kernel(solver solver.py)

enable_testing()
add_test(NAME solver COMMAND solver)
