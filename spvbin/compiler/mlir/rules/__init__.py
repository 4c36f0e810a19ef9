"""What the verifier demands of single operations, beyond their signatures: one file a dialect."""
