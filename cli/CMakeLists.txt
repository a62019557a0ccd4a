whichrank_library(cli diagnosis judge recording monitor fabric jobs Threads::Threads)
whichrank_program(whichrank cli CLI11::CLI11)

set(source "#include \"cli/commands/completion.h\"\n#include \"cli/render/html.h\"\n")
function(embed name file)
  file(READ ${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  set(source "${source}\nconst std::string_view whichrank::cli::${name} = R\"text(${text})text\";\n" PARENT_SCOPE)
endfunction()
embed(kReportPage render/report.html)
embed(kBashCompletion completion/whichrank.bash)
embed(kZshCompletion completion/whichrank.zsh)
embed(kFishCompletion completion/whichrank.fish)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/embedded.next "${source}")
file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/embedded.next ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp ONLY_IF_DIFFERENT)
target_sources(cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)

# kubectl finds a plugin, and its completion, by these names. The image has no kubectl, so it leaves them out.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
foreach(name kubectl-whichrank kubectl_complete-whichrank)
  file(CREATE_LINK whichrank ${PROJECT_BINARY_DIR}/bin/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/bin/${name} TYPE BIN COMPONENT shell)
endforeach()
install(FILES completion/whichrank.bash RENAME whichrank COMPONENT shell
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES completion/whichrank.zsh RENAME _whichrank COMPONENT shell
  DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES completion/whichrank.fish COMPONENT shell DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
