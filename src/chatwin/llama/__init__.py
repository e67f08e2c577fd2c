"""llama.cpp, through the binding's low-level API. No other package touches ctypes."""
