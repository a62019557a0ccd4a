# CPack reads this once for each kind of package. The HIP module has a Debian package of its own, because it depends on
# AMD's whole runtime.

cmake_policy(VERSION 3.25)

set(main Unspecified shell)
if(rocm IN_LIST CPACK_COMPONENTS_ALL)
  set(rocm rocm)
endif()
if(CPACK_GENERATOR STREQUAL DEB)
  list(APPEND main debian)
  set(CPACK_COMPONENTS_ALL ${main} ${rocm})
else()
  list(APPEND main tarball ${rocm})
  set(CPACK_COMPONENTS_ALL ${main} krew)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
endif()
foreach(component ${main})
  string(TOUPPER ${component} component)
  set(CPACK_COMPONENT_${component}_GROUP main)
endforeach()
