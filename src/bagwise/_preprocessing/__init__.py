"""What happens to features before a model sees them."""
