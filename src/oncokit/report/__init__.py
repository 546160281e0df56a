"""The report's frame and the figures that assays share."""
