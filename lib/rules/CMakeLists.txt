whichrank_library(rules model PkgConfig::re2 PkgConfig::vectorscan)

# The first rule that matches a message wins, so the files' order is part of the catalogue.
set(files reasons causes serving gpu rdma nccl ucx nvshmem mpi pytorch jax ray launchers schedulers system training harmless
  context fallback)

# embed_rules(FUNCTION LEFT_OUT): the files, without what the expression LEFT_OUT matches.
function(embed_rules function left_out)
  set(source "#include \"lib/rules/rule_file.h\"\n\nnamespace whichrank::diagnosis {\n\n")
  string(APPEND source "std::vector<RuleText> ${function}() {\n  return {\n")
  foreach(name ${files})
    file(READ builtin/${name}.yaml yaml)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS builtin/${name}.yaml)
    string(REGEX REPLACE "${left_out}" "" yaml "${yaml}")
    string(APPEND source "    {\"${name}.yaml\", R\"yaml(${yaml})yaml\"},\n")
  endforeach()
  string(APPEND source "  };\n}\n\n}\n")
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${function})
  file(WRITE ${generated}.next "${source}")
  file(COPY_FILE ${generated}.next ${generated}.cpp ONLY_IF_DIFFERENT)
  target_sources(rules PRIVATE ${generated}.cpp)
  # By itself, so that a program that does not call it does not link it.
  set_source_files_properties(${generated}.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()
embed_rules(built_in_rules "\n  (examples|source):[^\n]*(\n  - [^\n]*)*|\n *# [^\n]*")
embed_rules(built_in_rules_in_full "\r")
