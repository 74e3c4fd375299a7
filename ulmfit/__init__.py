"""The ULMFiT engine: tokenizer, AWD-LSTM, kernels and training. It knows nothing of DVC, Prefect or MLflow."""
