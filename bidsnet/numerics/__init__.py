"""Linear algebra, the lasso path, and the compiler's settings. Plugins may use them."""
