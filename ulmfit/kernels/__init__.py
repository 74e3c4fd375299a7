"""The LSTM layer and the decoder's loss, tuned for each device."""

import os

# oneDNN and torch's wrapper each keep a kernel for the last 1,024 shapes. Batches formed by length rarely repeat a
# shape, so the kernels only fragment the heap, by gigabytes. This many hold the shapes that do repeat.
for _cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
    os.environ.setdefault(_cache, "256")
