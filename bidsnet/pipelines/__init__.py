"""The steps that plugins register, and the pipelines that are made of them."""
