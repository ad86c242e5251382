"""Language models of the Llama family, from GGUF files and from folders of safetensors."""
