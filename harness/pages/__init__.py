"""Pages to look at: the data before any training, and what a sweep found."""
