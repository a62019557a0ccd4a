# With WHICHRANK_FUZZ, which ./run sets, the program is libFuzzer's. Otherwise it replays the seeds, as a test.
option(WHICHRANK_FUZZ "Link the fuzz targets with libFuzzer; needs clang" OFF)
# Five files of the command line, which spares a sanitized build of all the rest.
set(cli ${PROJECT_SOURCE_DIR}/cli)
add_executable(diagnosis_fuzz targets.cpp ${cli}/inputs.cpp ${cli}/nameless_file.cpp ${cli}/pod_files.cpp
  ${cli}/strays.cpp ${cli}/unpack.cpp)
target_link_libraries(diagnosis_fuzz PRIVATE diagnosis jobs recording)
if(WHICHRANK_FUZZ)
  target_link_options(diagnosis_fuzz PRIVATE -fsanitize=fuzzer)
else()
  target_sources(diagnosis_fuzz PRIVATE replay.cpp)
  whichrank_script_test(fuzz-seeds unit run --replay $<TARGET_FILE:diagnosis_fuzz>)
endif()
