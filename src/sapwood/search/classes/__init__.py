"""The default search for classes: terms that tell pairs of classes apart, and models of them."""
