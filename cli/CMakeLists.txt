whichrank_library(cli diagnosis host)
whichrank_program(whichrank cli CLI11::CLI11)

file(READ report.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.html)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/report_page.next
  "#include \"cli/html.h\"\n\nconst std::string_view whichrank::cli::kReportPage = R\"html(${page})html\";\n")
file(COPY_FILE ${CMAKE_CURRENT_BINARY_DIR}/report_page.next ${CMAKE_CURRENT_BINARY_DIR}/report_page.cpp ONLY_IF_DIFFERENT)
target_sources(cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/report_page.cpp)
