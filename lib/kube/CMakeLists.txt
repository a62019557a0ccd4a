whichrank_library(kube model protocol http)
target_link_libraries(kube PRIVATE OpenSSL::Crypto)
