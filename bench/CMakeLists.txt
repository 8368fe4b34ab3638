# The benchmark programs; scripts/bench builds and runs them.
