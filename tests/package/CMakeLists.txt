# A sanitizer's runtime cannot be linked statically, and is in no release.
if(NOT WHICHRANK_SANITIZE)
  set_target_properties(static_plugin PROPERTIES EXCLUDE_FROM_ALL OFF)
  whichrank_script_test(package unit package.sh)
endif()
