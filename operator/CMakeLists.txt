whichrank_library(operator checks diagnosis judge recording protocol stall jobs kube OpenSSL::Crypto CLI11::CLI11)
whichrank_program(whichrank-operator operator)
