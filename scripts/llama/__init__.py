"""What the scripts for the Llama family share."""
