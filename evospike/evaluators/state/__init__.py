"""An evaluator's state: where it lies, and how it is copied and put back."""
