whichrank_library(operator checks diagnosis stall jobs kube OpenSSL::Crypto CLI11::CLI11)
whichrank_program(whichrank-operator operator)
