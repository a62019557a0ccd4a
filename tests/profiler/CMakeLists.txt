# profiler_driver(NAME OPTION...): a program that plays NCCL. It shares no setting, so that it can have its own sanitizer.
function(profiler_driver name)
  add_executable(${name} driver/main.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O1 -Wall -Wextra -Wno-missing-field-initializers -pthread ${ARGN})
  target_link_options(${name} PRIVATE -pthread ${ARGN})
endfunction()

whichrank_test(profiler_test host)
profiler_driver(drive)
add_library(other_profiler SHARED driver/other_profiler.cpp)
add_library(rccl SHARED driver/rccl.cpp)
add_library(profiler_cuda SHARED driver/cuda.cpp)
set_target_properties(profiler_cuda PROPERTIES OUTPUT_NAME cuda)
add_dependencies(profiler_test drive other_profiler rccl profiler_cuda nccl-profiler-whichrank)

foreach(sanitizer address thread)
  # The check of virtual tables opens a pipe, which ThreadSanitizer now and then takes for a race.
  set(options -fsanitize=${sanitizer},undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
  whichrank_profiler(profiler_${sanitizer} ${options})
  profiler_driver(drive_${sanitizer} ${options})
  set_target_properties(profiler_${sanitizer} drive_${sanitizer} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  add_dependencies(profiler_test profiler_${sanitizer} drive_${sanitizer})
endforeach()
