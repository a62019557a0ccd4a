whichrank_script_test(recordings unit score --bin ${PROJECT_BINARY_DIR}/bin/whichrank tests/recordings)
whichrank_script_test(pinned-verdicts unit pin --bin ${PROJECT_BINARY_DIR}/bin/whichrank)
