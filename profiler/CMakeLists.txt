# The NCCL profiler plugin. It runs inside other people's jobs, so it shares no setting with the rest.

# whichrank_profiler(NAME OPTION...)
function(whichrank_profiler name)
  file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/*.cpp)
  add_library(${name} SHARED ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O2 -Wall -Wextra -Wshadow $<$<BOOL:${WHICHRANK_WERROR}>:-Werror>
    -fno-exceptions -fno-rtti -fvisibility=hidden -U_FORTIFY_SOURCE ${ARGN})
  # NCCL unloads it with the last communicator, and a graph's callback may still be on its way.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete,-z,relro,-z,now ${ARGN})
endfunction()

whichrank_profiler(nccl-profiler-whichrank)
# Without libc at link time no symbol has a version, so any glibc will do. libdl.so.2 brings libc at run time.
target_link_options(nccl-profiler-whichrank PRIVATE -nostdlib LINKER:--no-as-needed)
target_link_libraries(nccl-profiler-whichrank PRIVATE -l:libdl.so.2 gcc)
set_target_properties(nccl-profiler-whichrank PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/whichrank)
install(TARGETS nccl-profiler-whichrank DESTINATION lib/whichrank)
add_dependencies(programs nccl-profiler-whichrank)
