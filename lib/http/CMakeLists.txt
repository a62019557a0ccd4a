whichrank_library(http base)
set_target_properties(http PROPERTIES UNITY_BUILD OFF) # cpprestsdk and Beast share no header
target_link_libraries(http PRIVATE cpprestsdk::cpprest Boost::headers OpenSSL::SSL Threads::Threads)
target_link_libraries(http PUBLIC PkgConfig::prometheus)

# cpprestsdk's headers use every stream of char as one of unsigned char, by a cast between unrelated classes.
if(WHICHRANK_SANITIZE MATCHES undefined)
  set_source_files_properties(client.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=vptr)
endif()
