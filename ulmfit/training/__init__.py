"""The one training loop, and the techniques that it applies."""
