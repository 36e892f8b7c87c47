"""The kernel back end: vector code for this processor, made from a network's graph."""
