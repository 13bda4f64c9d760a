"""What the importers of neural networks share."""
