whichrank_script_test(live-stall gpu live_stall.sh)
