"""The members of AutoMIL and the rules that pick them."""
