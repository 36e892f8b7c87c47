"""The torch back end: snntorch modules, made from a network's graph."""
