"""Random programs, run in several ways beside the reference backend. `make soak` runs many."""
