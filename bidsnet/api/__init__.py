"""The functions and objects that `import bidsnet` offers."""
