"""The stores behind lazy bags: a file per bag, and Parquet data sets."""
