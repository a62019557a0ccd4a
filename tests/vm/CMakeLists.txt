whichrank_script_test(preflight vm preflight)

add_executable(agent-parts agent_parts.cpp)
target_link_libraries(agent-parts PRIVATE agent)
whichrank_use_profile(agent-parts test)
whichrank_script_test(agent vm agent)
