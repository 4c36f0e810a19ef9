find_program(SPVBIN spvbin REQUIRED)

# Compiles KERNEL, a .mlir or .py file, into a header of the same name that TARGET can include.
function(add_kernel target kernel)
  get_filename_component(source "${kernel}" ABSOLUTE)
  get_filename_component(name "${kernel}" NAME_WE)
  set(header "${CMAKE_CURRENT_BINARY_DIR}/${name}.h")
  add_custom_command(
    OUTPUT "${header}"
    COMMAND "${SPVBIN}" build "${source}" --format c -o "${header}" --depfile "${header}.d"
    DEPENDS "${source}"
    DEPFILE "${header}.d"
    VERBATIM)
  target_sources(${target} PRIVATE "${header}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
