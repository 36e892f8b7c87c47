"""What is made of finished runs: metrics, studies and figures."""
