whichrank_test(model_test model)
