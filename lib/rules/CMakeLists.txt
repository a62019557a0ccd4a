whichrank_library(rules model PkgConfig::re2 PkgConfig::vectorscan)

# The first rule that matches a message wins, so the files' order is part of the catalogue.
set(files reasons causes gpu rdma nccl ucx mpi pytorch frameworks launchers system harmless context fallback)
set(source "#include \"lib/rules/rule_file.h\"\n\nnamespace whichrank::diagnosis {\n\n")
string(APPEND source "std::vector<RuleText> built_in_rules() {\n  return {\n")
foreach(name ${files})
  file(READ builtin/${name}.yaml yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS builtin/${name}.yaml)
  string(APPEND source "    {\"${name}.yaml\", R\"yaml(${yaml})yaml\"},\n")
endforeach()
string(APPEND source "  };\n}\n\n}\n")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/built_in_rules.next "${source}")
file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/built_in_rules.next ${CMAKE_CURRENT_BINARY_DIR}/built_in_rules.cpp
  ONLY_IF_DIFFERENT)
target_sources(rules PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_rules.cpp)
