# Neither takes the project's settings: a sanitizer would add frames and threads of its own.
add_executable(inspect_stuck stuck.cpp)
target_compile_options(inspect_stuck PRIVATE -g -O2)
target_link_libraries(inspect_stuck PRIVATE Threads::Threads)
add_library(inspect_fault MODULE fault.cpp)

whichrank_script_test(inspect unit run)
