"""HTML reports: one file each, which opens offline."""
