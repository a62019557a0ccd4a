whichrank_script_test(recordings unit score --bin ${PROJECT_BINARY_DIR}/bin/whichrank tests/recordings)
