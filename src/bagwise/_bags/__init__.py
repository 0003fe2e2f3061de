"""The containers for bags, in memory and on disk, and the functions that pool scores."""
