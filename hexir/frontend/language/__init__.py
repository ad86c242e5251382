"""Language models, from safetensors or GGUF."""
