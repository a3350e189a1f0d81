# How many of your rows does a test need? rdiv run files data.p=may.csv data.q=june.csv
study: power
data: files
sizes: []  # From 25, doubling up to 3,200 or to what the files allow.
methods: [rdiv-fuse]
repeats: 1
tests: 100
null_tests: 25
