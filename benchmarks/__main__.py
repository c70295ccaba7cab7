"""`make bench`: the comparison with the baseline. Each other benchmark is a module to run by name."""

from benchmarks.versus import main

main()
