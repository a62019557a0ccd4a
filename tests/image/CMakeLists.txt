whichrank_script_test(image unit image.sh)
