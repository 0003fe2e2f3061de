"""The data seam: a pass over the bags and a gather of rows, on threads, disk or a cluster."""
