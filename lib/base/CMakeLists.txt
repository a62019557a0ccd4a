whichrank_library(base fmt::fmt nlohmann_json::nlohmann_json yaml-cpp)
