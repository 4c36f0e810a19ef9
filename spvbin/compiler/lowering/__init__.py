"""From flattened IR to SPIR-V instructions, with one file of rules for each dialect."""
