"""A language model's training under torchrun, on one machine or several.

The stage's own process writes a job's folder, holds the store where the workers meet, and listens to the first of them.
"""
