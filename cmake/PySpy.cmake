# py-spy reads the ranks' Python stacks. scripts/install-dependencies fetches it, and it is installed beside our modules.

set(py_spy_prefix ${tools}/stacks)
if(EXISTS ${py_spy_prefix}/licences AND NOT CMAKE_CROSSCOMPILING)
  configure_file(${py_spy_prefix}/bin/py-spy lib/whichrank/py-spy COPYONLY)
  install(PROGRAMS ${PROJECT_BINARY_DIR}/lib/whichrank/py-spy DESTINATION lib/whichrank)
  install(DIRECTORY ${py_spy_prefix}/licences/ DESTINATION ${CMAKE_INSTALL_DOCDIR}/py-spy)
else()
  message(STATUS "No py-spy: stacks will be read only with one on the PATH")
  file(APPEND ${PROJECT_BINARY_DIR}/missing-modules.txt "py-spy, which reads Python stacks\n")
endif()
