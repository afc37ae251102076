"""What notebooks are made of: a `Study`, its tables and plots, and the `page` that shows them."""
