whichrank_test(jobs_test jobs)
