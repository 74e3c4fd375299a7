"""ulmfit and fastai side by side: `base`, one direction, the same token ids, and each library's own loader and loop."""
