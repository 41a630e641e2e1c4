"""What is kept between runs to save work: one store, its keys and its eviction."""
