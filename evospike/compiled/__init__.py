"""What compiled code is built with: cached compilation, explicit vectors and threads."""
