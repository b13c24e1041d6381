"""The verifier: one module per item of the evidence standard."""
