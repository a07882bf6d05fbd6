"""The experiments of both papers, additional experiments, and the privacy audit."""
