"""The LSTM layer and the decoder's loss, tuned for each device."""
