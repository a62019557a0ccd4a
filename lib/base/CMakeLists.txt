whichrank_library(base fmt::fmt nlohmann_json::nlohmann_json yaml-cpp)
target_link_libraries(base PUBLIC LibArchive::Static)

# Header-only, because Debian has no static spdlog for Krew's plugin.
target_link_libraries(base PRIVATE spdlog::spdlog_header_only utf8cpp)
# By themselves, so that only the programs that use them load their libraries.
set_source_files_properties(archive_reader.cpp archive_writer.cpp yaml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
