whichrank_library(kube model http)
target_link_libraries(kube PRIVATE OpenSSL::Crypto)
