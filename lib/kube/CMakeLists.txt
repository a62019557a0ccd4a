whichrank_library(kube model host)
target_link_libraries(kube PRIVATE cpprestsdk::cpprest Boost::headers OpenSSL::SSL Threads::Threads)
target_link_libraries(kube PUBLIC PkgConfig::prometheus)
