"""What tasks that play Python environments share."""
