whichrank_library(operator diagnosis host jobs kube OpenSSL::Crypto CLI11::CLI11)
whichrank_program(whichrank-operator operator)
