whichrank_library(kube fabric model protocol http)
target_link_libraries(kube PRIVATE OpenSSL::Crypto)
