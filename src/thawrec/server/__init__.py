"""The HTTP service: a thin shell over a live Recommender. docs/serving.md is its manual."""
