whichrank_test(sidecar_test sidecar)
add_dependencies(sidecar_test whichrank-sidecar)

# A sanitizer or an emulator has memory of its own.
if(NOT WHICHRANK_SANITIZE AND NOT CMAKE_CROSSCOMPILING)
  whichrank_script_test(sidecar-memory unit ../bench/sidecar/footprint.py --memory)
endif()
