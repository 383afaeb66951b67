-- A file that fails as it loads.
error("no tests here")
