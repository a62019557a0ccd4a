whichrank_library(model fmt::fmt nlohmann_json::nlohmann_json)
