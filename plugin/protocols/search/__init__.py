"""Search along chains of trust, with one module for each role: searcher, recommender, candidate."""
